"""The ways to save memory, and the plan that takes those that change no result where it must or gains."""

import json
import os
import re

import pytest
from jobs import MODEL, ROOT, read_rows, write_json, write_small_job
from live_jobs import LiveJob

OFFLOADED = ("trainer.offload=true", "reference.offload=true")
BYTES = "trainer.moments=8bit"
BENCH = ROOT / "configs/bench"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its reference scores several micro-batches a step, and its backward pass reads raw queries."""
    model = MODEL | {"model_type": "qwen3", "num_hidden_layers": 4, "head_dim": 16}
    return write_small_job(
        tmp_path_factory.mktemp("memory"),
        model=model,
        steps=3,
        placement="colocated",
        algorithm={"kl": 0.1},
        export={"dtype": "fp32"},
    )


@pytest.fixture(scope="module")
def plain(baton, job):
    run = baton.run(job, job.parent / "plain")
    assert len(set(run.series("weights_hash"))) == 3 and run.series("kl")[-1] != 0
    return run


def assert_same_training(run, other):
    for name in ("weights_hash", "grad_norm", "kl"):
        assert run.series(name) == other.series(name), name


def choices_of(run):
    launch = read_rows(run.folder / "logs/launches.jsonl")[-1]
    return launch["trainer"]["offload"], launch["reference"]["offload"], launch["trainer"]["recompute_layers"]


@pytest.mark.parametrize(
    ("overrides", "ranks", "choices"),
    [
        (["trainer.offload=true", "trainer.recompute=1"], 1, (True, False, 1)),
        (["reference.offload=true", "trainer.recompute=true"], 1, (False, True, 3)),
        ([*OFFLOADED, "trainer.recompute=2", "trainer.tp=2", "reference.tp=2"], 2, (True, True, 2)),
    ],
    ids=["optimizer", "reference", "both, in shards"],
)
def test_no_choice_changes_a_result(baton, job, plain, tmp_path, overrides, ranks, choices):
    run = baton.run(job, tmp_path / "run", *overrides, ranks=ranks)
    assert choices_of(plain) == (False, False, 0) and choices_of(run) == choices
    assert_same_training(run, plain)
    exports = [(each.folder / "model/model.safetensors").read_bytes() for each in (run, plain)]
    assert exports[0] == exports[1]


@pytest.mark.parametrize("override", ["algorithm.name=ppo", "lora.rank=4"])
def test_a_critic_and_adapters_are_offloaded_too(baton, job, tmp_path, override):
    run = baton.run(job, tmp_path / "offloaded", override, *OFFLOADED, "trainer.recompute=2")
    assert_same_training(run, baton.run(job, tmp_path / "resident", override))


def test_a_run_resumes_with_other_choices(baton, job, plain, tmp_path):
    baton.run(job, tmp_path / "run", "steps=1", *OFFLOADED)
    baton.run(job, tmp_path / "run", "steps=2", *OFFLOADED, "checkpoint.snapshot_mb=0")
    assert_same_training(baton.run(job, tmp_path / "run"), plain)


def test_8_bit_moments_give_one_result_of_their_own(baton, job, plain, tmp_path):
    alone = baton.run(job, tmp_path / "alone", BYTES)
    assert alone.series("weights_hash")[0] == plain.series("weights_hash")[0]  # the moments start exact
    assert alone.series("weights_hash")[1] != plain.series("weights_hash")[1]
    baton.run(job, tmp_path / "run", BYTES, "steps=1", "trainer.tp=2", ranks=2)
    baton.run(job, tmp_path / "run", BYTES, "steps=2", *OFFLOADED, "checkpoint.snapshot_mb=0", ranks=3)
    assert_same_training(baton.run(job, tmp_path / "run", BYTES), alone)
    assert "cannot change trainer.moments" in baton.run(job, tmp_path / "run", "steps=4", status=2).messages


@pytest.mark.parametrize("moments", ["trainer.moments=fp32", BYTES])
@pytest.mark.parametrize("variables", [{}, {"BATON_MOVE_THROUGH_HOST": "1"}], ids=["side by side", "stowed"])
def test_a_rescale_carries_what_is_offloaded(baton, job, tmp_path, variables, moments):
    settings = [*OFFLOADED, "trainer.recompute=2", "max_workers=2", "workers=1", "checkpoint.every=0"]
    with LiveJob(baton, job, tmp_path / "run", moments, *settings, env=os.environ | variables) as live:
        live.running()
        for workers, tp in [(2, 1), (2, 2), (1, 1)]:
            answer = live.call("rescale", f"--workers={workers}", f"--trainer-tp={tp}")[0]
            live.running(after=int(re.match(r"rescaled after step (\d+), live", answer)[1]))
        live.stop()
        live.assert_undisturbed(moments)


def plan(baton, tmp_path, name, *overrides, status=0, **host):
    """On one H100: the plan, or the complaint."""
    cluster = write_json(tmp_path / "cluster.yaml", {"hosts": [{"device": "h100"} | host]})
    arguments = ["plan", BENCH / f"{name}.yaml", "--json", f"--cluster={cluster}", *overrides]
    output, message = baton.call(*arguments, status=status)
    return message if status else json.loads(output)


def test_a_7b_model_fits_one_h100_by_offloading(baton, tmp_path):
    memory = plan(baton, tmp_path, "7b")["memory"]
    assert memory["offload"] == ["reference", "trainer"]
    assert memory["host_bytes"] == pytest.approx(14 * 7.616e9, 1e-3)
    assert "trainer.offload=auto" in plan(baton, tmp_path, "7b", "trainer.offload=false", status=2)


def test_a_small_host_keeps_the_reference_on_the_device_or_is_named(baton, tmp_path):
    lean = plan(baton, tmp_path, "7b", "trainer.micro_tokens=8192", host_memory_gib=90)
    assert lean["memory"]["offload"] == ["trainer"]
    complaint = plan(baton, tmp_path, "7b", "trainer.micro_tokens=24576", host_memory_gib=90, status=2)
    assert "host memory" in complaint and "trainer.micro_tokens=12288" in complaint
    complaint = plan(baton, tmp_path, "7b", "trainer.micro_tokens=8192", host_memory_gib=64, status=2)
    assert "lacks 21.1 GiB of host memory" in complaint and BYTES in complaint


def test_no_more_layers_are_recomputed_than_must_be(baton, tmp_path):
    resident = ["trainer.offload=false", "reference.offload=false"]
    plans = [plan(baton, tmp_path, "main", *resident, memory_gib=gib) for gib in (78, 60, 50)]
    layers = [each["memory"]["recompute_layers"] for each in plans]
    assert 0 == layers[0] < layers[1] < layers[2] < 27
    assert plans[0]["time/train"] < plans[1]["time/train"] < plans[2]["time/train"]
    fewer = f"trainer.recompute={layers[1] - 1}"
    assert "does not fit" in plan(baton, tmp_path, "main", *resident, fewer, memory_gib=60, status=2)


def test_the_optimizer_is_offloaded_last(baton, tmp_path):
    chosen = [plan(baton, tmp_path, "main", memory_gib=gib)["memory"]["offload"] for gib in range(46, 30, -1)]
    assert chosen[0] == [] and "trainer" in chosen[-1]
    first = next(i for i, roles in enumerate(chosen) if "trainer" in roles)
    assert chosen[first - 1] == ["reference"]


def test_ten_times_the_prompts_take_no_more_device_memory(baton, tmp_path):
    one, ten = (plan(baton, tmp_path, "main", f"rollout.prompts={prompts}") for prompts in (32, 320))
    assert ten["memory"]["peak_bytes"] <= one["memory"]["peak_bytes"]
