"""Sharded weights (ZeRO-3) save memory and change no bit."""

import json
import os
import re

import pytest
from jobs import DEVICE, MODEL, ROOT, read_rows, write_small_job
from live_jobs import LiveJob

SHARDED = "trainer.shard_weights=true"
# With five layers each buffer serves several, and some are gathered again for the backward pass.
DEEP = MODEL | {"model_type": "qwen2", "num_hidden_layers": 5, "tie_word_embeddings": False}
TIED = DEEP | {"model_type": "qwen3", "num_hidden_layers": 4, "head_dim": 16, "tie_word_embeddings": True}
JUDGE = DEEP | {"architectures": ["Qwen2ForSequenceClassification"], "num_labels": 1, "num_hidden_layers": 2}
JOBS = {
    "untied": {"model": DEEP},
    "tied": {"model": TIED},
    # Samples end early at random, so those of one round differ in their number of slices.
    "sliced": {
        "model": TIED | {"eos_token_id": list(range(200, 256))},
        "rollout": {"prompts": 3, "group": 4, "max_new_tokens": 12},
        "trainer": {"lr": 1e-3, "micro_tokens": 9},
    },
    "lora": {"model": TIED, "lora": {"rank": 2}},
    # A value head has one row, so most replicas own none of it.
    "ppo": {"model": TIED, "algorithm": {"name": "ppo", "kl": 0.1}, "reward_model": {"model": JUDGE}},
    "distill": {"model": TIED, "algorithm": {"name": "distill"}, "teacher": {"model": DEEP}},
    "gate": {"model": TIED, "algorithm": {"name": "distill"}, "teacher": {"model": DEEP, "gate_samples": 2}},
}


def write_job(folder, name):
    return write_small_job(folder, **{"steps": 3, "algorithm": {"kl": 0.1}} | JOBS[name])


def pools(**ranks):
    return "placement=" + json.dumps([{"roles": [role], "ranks": each} for role, each in ranks.items()])


def apart(ranks):
    """A trainer on so many ranks, whose weights no sampler holds for it."""
    return pools(rollout=[ranks - 1], trainer=list(range(ranks)))


@pytest.fixture(scope="module")
def plain(baton, tmp_path_factory):
    runs = {}

    def run_of(name):
        if name not in runs:
            folder = tmp_path_factory.mktemp(name)
            runs[name] = baton.run(write_job(folder, name), folder / "run")
            assert len(set(runs[name].series("weights_hash"))) == 3
        return runs[name]

    return run_of


def last_launch(run):
    return read_rows(run.folder / "logs/launches.jsonl")[-1]


def sharded_roles(pools_by_role):
    return {
        role for role, pool in pools_by_role.items() if isinstance(pool, dict) and pool.get("shard_weights")
    }


def assert_same_training(run, other):
    assert run.samples == other.samples
    for name in ("weights_hash", "grad_norm", "loss", "kl", "critic/grad_norm"):
        assert [step.get(name) for step in run.metrics] == [step.get(name) for step in other.metrics], name
    assert set(run.series("logprob_gap/max")) == {0}
    exports = [next((each.folder / "model").glob("*.safetensors")).read_bytes() for each in (run, other)]
    assert exports[0] == exports[1]


POLICY = {"trainer", "reference"}
OFFLOADED = ["trainer.offload=true", "reference.offload=true"]
CASES = {
    "dp 2": ("untied", 2, [apart(2)], POLICY),
    "dp 2, offloaded": (
        "tied",
        2,
        ["placement=colocated", "rollout.tp=2", "trainer.tp=1", *OFFLOADED],
        POLICY,
    ),
    "dp 2, beside the sampler": ("tied", 2, ["placement=colocated", "rollout.tp=1", "trainer.tp=1"], POLICY),
    "dp 3, recomputed": ("untied", 3, [apart(3), "trainer.recompute=3"], POLICY),
    "tp 2 by dp 2": (
        "tied",
        4,
        [apart(4), "trainer.tp=2", "reference.tp=2", "trainer.recompute=true"],
        POLICY,
    ),
    "slices": ("sliced", 3, [apart(3), "trainer.cp=1"], POLICY),
    "slices in two teams": ("sliced", 4, [apart(4), "trainer.cp=2", "trainer.recompute=2"], POLICY),
    "lora": ("lora", 3, [apart(3), "trainer.recompute=2"], POLICY),
    "ppo": ("ppo", 3, [apart(3)], POLICY | {"critic", "reward_model"}),
    "teacher": ("distill", 2, [apart(2)], {"trainer", "teacher"}),
    "teacher that samples": ("gate", 2, [apart(2)], {"trainer"}),
}


@pytest.mark.parametrize("case", CASES)
def test_sharding_changes_no_result(baton, plain, tmp_path, case):
    name, ranks, overrides, roles = CASES[case]
    tps = [f"{role}.tp=1" for role in roles]
    run = baton.run(write_job(tmp_path, name), tmp_path / "run", SHARDED, *tps, *overrides, ranks=ranks)
    assert sharded_roles(last_launch(run)) == roles
    assert_same_training(run, plain(name))


def test_a_run_resumes_with_and_without(baton, plain, tmp_path):
    job, folder = write_job(tmp_path, "ppo"), tmp_path / "run"
    baton.run(job, folder, "steps=1", SHARDED, apart(2), "trainer.tp=1", ranks=2)
    baton.run(job, folder, "steps=2")
    assert_same_training(baton.run(job, folder, SHARDED, apart(3), ranks=3), plain("ppo"))


@pytest.mark.parametrize(
    ("name", "variables"),
    [("ppo", {}), ("lora", {}), ("lora", {"BATON_MOVE_THROUGH_HOST": "1"})],
    ids=["ppo", "lora", "lora, through the host"],
)
def test_a_running_job_shards_its_weights_and_joins_them_again(baton, tmp_path, name, variables):
    settings = ["max_workers=3", "workers=2", "placement=colocated", "replan=false", "checkpoint.every=0"]
    settings += ["trainer.shard_weights=false", "rollout.tp=2", "trainer.tp=1", "reference.tp=1"]
    moves = [
        (True, []),
        (True, ["--workers=3", "--rollout-tp=1"]),
        (True, ["--workers=2", "--rollout-tp=2"]),
        (False, []),
    ]
    job = write_job(tmp_path, name)
    with LiveJob(baton, job, tmp_path / "run", *settings, env=os.environ | variables) as live:
        live.running()
        for shards, options in moves:
            answer = live.call("rescale", f"--shard-weights={json.dumps(shards)}", *options)[0]
            status = live.running(after=int(re.match(r"rescaled after step (\d+), live", answer)[1]))
            assert (
                sharded_roles(status["placement"]) >= POLICY
                if shards
                else not sharded_roles(status["placement"])
            )
        live.stop()
        live.assert_undisturbed()


def test_a_rescale_keeps_cp_valid(baton, tmp_path):
    settings = ["max_workers=3", "workers=2", "placement=colocated", "trainer.tp=1", "checkpoint.every=0"]
    with LiveJob(baton, write_job(tmp_path, "tied"), tmp_path / "run", *settings) as live:
        live.running()
        assert "true or false" in live.call("rescale", "--shard-weights=1", status=2)[1]
        live.call("rescale", "--trainer-cp=2")
        assert "trainer.cp is 2" in live.call("rescale", "--workers=3", status=2)[1]
        live.call("rescale", "--workers=3", "--trainer-cp=3")
        trainer = live.running(after=live.status()["step"])["placement"]["trainer"]
        assert (trainer["dp"], trainer["cp"]) == (3, 3)
        live.stop()
        live.assert_undisturbed()


def test_a_replica_keeps_only_its_share_of_the_weights(baton, tmp_path):
    """The model is so small that the scratch for loading, the same in both runs, holds all else."""
    job, placement = write_job(tmp_path, "untied"), pools(rollout=[0], trainer=[1, 2])
    settings = [placement, "steps=1", "trainer.tp=1", "reference.tp=1", "export.dtype=fp32"]
    whole, sharded = (
        baton.run(job, tmp_path / flag, f"trainer.shard_weights={flag}", *settings, ranks=3)
        for flag in ("false", "true")
    )
    weights = (whole.folder / "model/model.safetensors").stat().st_size / (1 if DEVICE == "cpu" else 2)
    saved = last_launch(whole)["trainer"]["device_bytes"] - last_launch(sharded)["trainer"]["device_bytes"]
    assert saved == pytest.approx(weights, rel=0.15)  # half of the policy, and half of the reference


def test_auto_shards_a_model_whose_replicas_do_not_fit_otherwise(baton):
    cluster = f"--cluster={ROOT}/configs/clusters/h100-1024.yaml"
    job = ["plan", ROOT / "configs/bench/32b.yaml", "--json", cluster, "trainer.tp=1", "reference.tp=1"]
    assert "does not fit" in baton.call(*job, "trainer.shard_weights=false", status=2)[1]
    assert sharded_roles(json.loads(baton.call(*job)[0])["placement"]) == POLICY
