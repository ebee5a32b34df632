"""A LoRA job keeps Baton's promises, costs what its adapters cost, and learns."""

import itertools
import os
import re
import shutil
from statistics import mean

import pytest
from jobs import DEVICE, MODEL, ROOT, steps_logged, write_small_job
from layout_jobs import assert_on_policy, assert_same_training, layout, pools, write_awkward_job
from live_jobs import LiveJob, write_live_job
from safetensors.torch import load_file
from test_export import files

LORA = "lora={rank: 3, alpha: 10, b_lr_ratio: 2}"
cpu_only = pytest.mark.skipif(DEVICE != "cpu", reason="ranks are slow to start on a GPU")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """At TP 4, two shards hold each KV head."""
    return write_awkward_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def one_rank(baton, job):
    return baton.run(job, job.parent / "one", LORA)


@pytest.mark.parametrize(
    "settings",
    [
        (*layout(2, 4), "trainer.recompute=true"),
        (*layout(4, 1), "reference.tp=2"),
        (
            *layout(2, 1, pools(rollout_reference=[3, 1], trainer=[0, 1, 2])),
            "reference.tp=2",
            "sync.verify=true",
        ),
    ],
    ids=["trainer at TP 4", "sampler at TP 4", "pools"],
)
def test_every_layout_trains_and_exports_the_same_adapters(baton, job, one_rank, tmp_path, settings):
    run = baton.run(job, tmp_path, LORA, *settings, ranks=4)
    assert_same_training(run, one_rank)
    assert files(run.folder / "model") == files(one_rank.folder / "model")


@cpu_only
def test_a_tied_model_with_biases_and_one_kv_head(baton, tmp_path):
    job = write_awkward_job(tmp_path, "qwen2", tie_word_embeddings=True)
    lora = "lora={rank: 72, targets: [k_proj, v_proj, down_proj]}"  # above the model's width
    run = baton.run(job, tmp_path / "four", lora, *layout(2, 4), ranks=4)
    assert_same_training(run, baton.run(job, tmp_path / "one", lora))


def test_only_adapters_are_synced_and_saved_and_the_reference_is_free(baton, job, one_rank, tmp_path):
    run = baton.run(job, tmp_path / "split", LORA, "algorithm.kl=0", *layout(1, 1, "split"), ranks=2)
    assert_on_policy(run)
    for name in ("master", "first_moment", "second_moment"):
        saved = load_file(run.folder / "checkpoints" / "step-3" / f"{name}.safetensors")
        assert len(saved) == 2 * 7 * 2 and all("lora" in key for key in saved)
    values = sum(tensor.numel() for tensor in saved.values())
    assert set(run.series("sync/bytes")) == {values * (4 if DEVICE == "cpu" else 2)}

    without = baton.run(job, tmp_path / "without", LORA, "algorithm.kl=0", "steps=0")
    launches = [each.log("logs/launches")[0] for each in (one_rank, without)]
    assert "reference" in launches[0] and "reference" not in launches[1]
    assert launches[0]["trainer"]["device_bytes"] == launches[1]["trainer"]["device_bytes"]


@pytest.mark.parametrize(
    ("placement", "layouts", "variables"),
    [
        ("colocated", [(1, 1, 1), (4, 2, 4), (2, 2, 2), (3, 1, 1)], {"BATON_MOVE_THROUGH_HOST": "1"}),
        ("split", [(2, 1, 1), (4, 2, 2), (3, 2, 1)], {}),
    ],
    ids=["through host memory", "split"],
)
def test_rescales_and_a_resume_change_no_bit(baton, tmp_path, placement, layouts, variables):
    """Roles come to share the frozen weights, and cease to. Wrong ones would show in `kl`, or in the gap."""
    job = write_live_job(tmp_path, num_attention_heads=4, num_key_value_heads=2, head_dim=16)
    same = [LORA, "checkpoint.every=0"]
    settings = [*same, "max_workers=4", f"workers={layouts[0][0]}", f"placement={placement}"]
    with LiveJob(baton, job, tmp_path / "run", *settings, env=os.environ | variables) as live:
        step = 0
        for workers, rollout_tp, trainer_tp in layouts:
            options = [f"--workers={workers}", f"--rollout-tp={rollout_tp}", f"--trainer-tp={trainer_tp}"]
            if steps_logged(live.folder):
                step = int(re.match(r"rescaled after step (\d+), live", live.call("rescale", *options)[0])[1])
            live.await_step(step + 1)
        steps = len(live.stop().metrics) + 2
        run = baton.run(job, live.folder, *same, f"steps={steps}", *layout(1, 2), ranks=2)
        live.assert_undisturbed(*same)
    logged = zip(*map(run.series, ["workers", "rollout/tp", "trainer/tp"]), strict=True)
    assert [each for each, _ in itertools.groupby(logged)] == [*layouts, (2, 1, 2)]
    assert run.series("kl")[-1] != 0 and set(run.series("logprob_gap/max")) == {0}


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [(1, ()), (3, layout(2, 1, "split")), (2, layout(1, 1, pools(rollout_reference=[0], trainer=[1])))],
    ids=["one rank", "split", "the reference on the sampler's weights"],
)
def test_rollout_runs_ahead_under_older_adapters(baton, job, one_rank, tmp_path, ranks, settings):
    run = baton.run(job, tmp_path, LORA, "steps=6", "rollout.max_lag=1", *settings, ranks=ranks)
    assert run.series("weights_hash")[0] == one_rank.series("weights_hash")[0]  # nothing is stale yet
    assert len(set(run.series("weights_hash"))) == 6 and max(run.series("rollout/lag")) == 1
    assert set(run.series("logprob_gap/max")) == {0}  # of the tokens that the newest adapters sampled
    assert run.series("kl")[0] == 0 < min(run.series("kl")[1:])
    weights = [step["stale/weight"] for step in run.metrics if step["stale/fraction"] > 0]
    assert weights and all(weight != 1 and weight == pytest.approx(1, abs=0.2) for weight in weights)
    assert [sample["episode"] for sample in run.samples] == list(range(6 * 20))


# The other presets differ from GRPO only in their loss.
OTHER_ROLES = {
    "ppo": {"algorithm": {"name": "ppo", "kl": 0.1}, "critic": {"lr": 1e-3}},
    "distill": {"algorithm": {"name": "distill"}, "teacher": {"model": MODEL, "gate_samples": 2}},
    "sft": {
        "algorithm": {"name": "sft"},
        "rollout": {"prompts": 6, "max_new_tokens": 8},
        "data": {"train": "train.jsonl", "completion_key": "prompt", "template": "Say: {prompt}"},
    },
}


@cpu_only
@pytest.mark.parametrize("name", OTHER_ROLES)
def test_algorithms_with_other_roles_resume_in_another_layout(baton, tmp_path, name):
    job = write_small_job(tmp_path, lora={"rank": 4}, **OTHER_ROLES[name])
    baton.run(job, tmp_path / "run", "steps=2", *layout(1, 2), ranks=2)
    run, plain = baton.run(job, tmp_path / "run"), baton.run(job, tmp_path / "plain")
    assert run.series("weights_hash") == plain.series("weights_hash")
    assert len(set(run.series("weights_hash"))) == 4 and set(run.series("logprob_gap/max")) == {0}
    merged = [(each.folder / "model" / "model.safetensors").read_bytes() for each in (run, plain)]
    assert merged[0] == merged[1]


def test_the_example_learns_and_its_random_weights_are_exported_merged(baton, tmp_path):
    example = ROOT / "configs" / "lora.yaml"
    run = baton.run(example, tmp_path / "run")
    rewards = run.series("reward/mean")
    assert mean(rewards[:3]) < 0.4 and mean(rewards[-3:]) > 0.7
    assert set(run.series("logprob_gap/max")) == {0}
    start = [f"model={run.folder / 'model'}", "alphabet=", "lora=", "steps=1"]
    assert baton.run(example, tmp_path / "next", *start).series("reward/mean")[0] > 0.7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("lora.alpha=8", "lora.rank is 0, so all weights would be trained"),
        ("lora.targets=q_proj", "lora.rank is 0, so all weights would be trained"),
        ("lora.b_lr_ratio=16", "lora.rank is 0, so all weights would be trained"),
        ("export.format=merged", "no adapters to export or to merge"),
        ("lora.rank=4 lora.targets=[]", "nothing would be trained"),
        ("lora.rank=4 lora.targets=[q_proj,lm_head]", "lm_head"),
        ("lora.rank=4 lora.alpha=0", "lora.alpha"),
        ("lora.rank=-1", "lora.rank"),
        ("lora.rank=4 export.format=adapter", "random weights"),
    ],
)
def test_contradictions_are_refused(baton, tmp_path, settings, cause):
    assert (
        cause in baton.run(write_small_job(tmp_path), tmp_path / "run", *settings.split(), status=2).messages
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("lora.rank=4", "lora.rank from 3 to 4"),
        ("lora.alpha=20", "lora.alpha from 10"),
        ("lora.targets=q_proj", "lora.targets from"),
        ("lora=", "lora.rank from 3 to 0"),
    ],
)
def test_a_resumed_run_keeps_its_adapters(baton, job, one_rank, tmp_path, change, cause):
    folder = shutil.copytree(one_rank.folder, tmp_path / "run")
    assert f"cannot change {cause}" in baton.run(job, folder, LORA, change, status=2).messages
    assert files(folder / "checkpoints") == files(one_rank.folder / "checkpoints")


def test_an_export_refuses_another_alpha_and_an_unknown_format(baton, one_rank, tmp_path):
    folder, to = shutil.copytree(one_rank.folder, tmp_path / "run"), tmp_path / "export"
    assert 'not "gguf"' in baton.call("export", folder, "--to", to, "--format=gguf", status=2)[1]
    (folder / "job.yaml").write_text((folder / "job.yaml").read_text().replace("alpha: 10", "alpha: 20"))
    assert "`lora` have changed" in baton.call("export", folder, "--to", to, status=2)[1]
    assert not to.exists()
