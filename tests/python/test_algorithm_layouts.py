"""Every synchronous algorithm gives the same weights in any layout, and through a rescale and a resume."""

import os

import pytest
from algorithm_reference import PRESETS
from jobs import MODEL, Run, steps_logged, write_small_job
from live_jobs import LiveJob

ONE_LAYER = MODEL | {"num_hidden_layers": 1}
# Of another size and family, with KV heads that TP 2 cuts and not copies.
OTHER = ONE_LAYER | {
    "model_type": "qwen2",
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
JUDGE = OTHER | {"architectures": ["Qwen2ForSequenceClassification"], "num_labels": 1}
ROLLOUT = {"prompts": 3, "group": 4, "max_new_tokens": 4}
JOBS = {name: {"algorithm": {"name": name}} for name in PRESETS}
JOBS["grpo"] |= {"algorithm": {"entropy": 0.01}, "reward_model": {"model": JUDGE}}
JOBS["dapo"] |= {"rollout": ROLLOUT | {"group": 2}}  # so that many groups are dropped
JOBS["ppo"] |= {"algorithm": {"name": "ppo", "kl": 0.1, "lambda": 0.9}, "critic": {"lr": 1e-3}}
JOBS["distill"] |= {"teacher": {"model": OTHER, "gate_samples": 2}}
JOBS["sft"] |= {
    "rollout": {"prompts": 6, "max_new_tokens": 8},
    "data": {"train": "train.jsonl", "completion_key": "prompt", "template": "Say: {prompt}"},
}


# These differ from the others only in arithmetic that no layout touches.
RARELY = () if os.environ.get("BATON_TEST_LONG") else ("dr_grpo", "cispo", "rloo", "reinforce_pp", "gspo")


def write_job(folder, name):
    trainer = {"lr": 1e-3, "micro_tokens": 24, "updates": 3 if name != "sft" else 1}
    return write_small_job(folder, model=ONE_LAYER, trainer=trainer, **JOBS[name])


def await_a_new_step(live):
    live.await_step(steps_logged(live.folder) + 2)


@pytest.mark.parametrize("name", JOBS)
def test_layouts_a_rescale_and_a_resume_change_no_bit(baton, tmp_path, name):
    if name in RARELY:
        pytest.skip("set BATON_TEST_LONG=1 to run it")
    job, folder = write_job(tmp_path, name), tmp_path / "run"
    with LiveJob(baton, job, folder, "max_workers=2", "placement=colocated", "checkpoint.every=1000") as live:
        await_a_new_step(live)
        assert "live" in live.call("rescale", "--trainer-tp=2", "--rollout-tp=2")[0]
        await_a_new_step(live)
        steps = f"steps={len(live.stop().metrics) + 3}"
    baton.run(job, folder, steps, "placement=split", "trainer.tp=1", "rollout.tp=1", ranks=2)
    run, plain = Run(folder, ""), baton.run(job, tmp_path / "plain", steps, "checkpoint.every=0")

    assert (
        run.series("trainer/tp")[0] == run.series("trainer/tp")[-1] == 1 and run.series("trainer/tp")[-4] == 2
    )
    assert len(set(plain.series("weights_hash"))) == len(plain.metrics)
    assert run.series("weights_hash") == plain.series("weights_hash")
    assert run.samples == plain.samples
    assert set(run.series("logprob_gap/max")) == {0}
    if name == "ppo":
        assert run.series("critic/grad_norm") == plain.series("critic/grad_norm")
    if name == "dapo":
        assert sum(run.series("rollout/dropped_prompts")[:-3]) > 0
    if name == "distill":
        assert len(set(run.series("teacher/gate_fraction"))) > 1


@pytest.mark.parametrize("name", ["grpo", "gspo", "ppo", "distill"])
def test_each_role_works_while_rollout_runs_ahead(baton, tmp_path, name):
    settings = ["steps=6", "rollout.max_lag=1", "placement=split"]
    run = baton.run(write_job(tmp_path, name), tmp_path / "run", *settings, ranks=2)
    assert max(run.series("rollout/lag")) == 1 and max(run.series("stale/fraction")) > 0
    assert len(set(run.series("weights_hash"))) == 6 and set(run.series("skipped_updates")) == {0}
    assert [sample["episode"] for sample in run.samples] == list(range(6 * 12))
