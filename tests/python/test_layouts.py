"""No placement and no tensor-parallel size changes a bit of a job's results.

On a GPU, where ranks are slow to start and share one device, only a few layouts run.
"""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
import torch
from jobs import DEVICE, MODEL, write_json
from layout_jobs import STEPS, assert_on_policy, assert_same_training, layout, pools, write_awkward_job
from safetensors.torch import load_file

cpu_only = pytest.mark.skipif(DEVICE != "cpu", reason="it runs with the tests on a CPU")
gpu_only = pytest.mark.skipif(DEVICE != "cuda", reason="it needs a GPU")


def is_valid(ranks, rollout_tp, trainer_tp, placement):
    if placement == "colocated":
        return ranks % rollout_tp == ranks % trainer_tp == 0
    return any(share % rollout_tp == (ranks - share) % trainer_tp == 0 for share in range(1, ranks))


EVERY_LAYOUT = [
    case for case in product([1, 2, 3, 4], [1, 2, 4], [1, 2, 4], ["colocated", "split"]) if is_valid(*case)
]
GPU_LAYOUTS = [(2, 2, 1, "colocated"), (2, 1, 2, "colocated"), (4, 2, 4, "colocated"), (3, 1, 2, "split")]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_awkward_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def one_rank(baton, job):
    return baton.run(job, job.parent / "one_rank")


def assert_close_first_step(run, other):
    """Later steps may draw other tokens."""
    for ours, theirs in zip(run.samples_of(1), other.samples_of(1), strict=True):
        assert ours["completion_ids"] == theirs["completion_ids"]
        assert ours["logprobs"] == pytest.approx(theirs["logprobs"], abs=1e-4)
    assert run.series("grad_norm")[0] == pytest.approx(other.series("grad_norm")[0], rel=1e-4)


def test_the_job_exercises_what_layouts_could_get_wrong(one_rank):
    assert_on_policy(one_rank)
    assert one_rank.series("kl")[0] == 0 and min(one_rank.series("kl")[1:]) > 0
    assert min(one_rank.series("tokens")) > 2 * one_rank.log("logs/launches")[0]["micro_tokens"]
    assert len({len(sample["completion_ids"]) for sample in one_rank.samples}) > 3
    blocks = {token // 128 for sample in one_rank.samples for token in sample["completion_ids"]}
    assert blocks == set(range(6))


@pytest.mark.parametrize(
    ("ranks", "rollout_tp", "trainer_tp", "placement"), EVERY_LAYOUT if DEVICE == "cpu" else GPU_LAYOUTS
)
def test_every_layout_trains_the_same_weights(
    baton, job, one_rank, tmp_path, ranks, rollout_tp, trainer_tp, placement
):
    run = baton.run(job, tmp_path, *layout(rollout_tp, trainer_tp, placement), ranks=ranks)
    assert_same_training(run, one_rank)
    for step in run.metrics:
        assert (step["workers"], step["rollout/tp"], step["trainer/tp"]) == (ranks, rollout_tp, trainer_tp)
        assert step["sync/bytes"] == step["sync/least_bytes"]
        assert (step["comm/tp_bytes"] > 0) == (max(rollout_tp, trainer_tp) > 1)
        if placement == "split":
            assert step["sync/bytes"] > 0
        elif rollout_tp == trainer_tp:
            assert step["sync/bytes"] == 0


@cpu_only
@pytest.mark.parametrize(
    "settings",
    [
        layout(2, 2, pools(rollout=[0, 1], trainer=[1, 2], reference=[3])),
        layout(4, 2, pools(rollout=[3, 1, 0, 2], trainer=[2, 1], reference=[3, 0])),
        (*layout(1, 2, pools(rollout=[2], trainer=[1, 0])), "reference.tp=1"),
        (*layout(2, 1), "reference.tp=4"),
        (*layout(1, 4), "trainer.recompute=true"),
        (*layout(2, 1, "split"), "sync.verify=true", "sync.bucket_mb=1"),
    ],
    ids=["overlapping", "out_of_order", "with_a_spare", "reference_tp", "recompute", "verified"],
)
def test_pools_and_options_change_nothing(baton, job, one_rank, tmp_path, settings):
    assert_same_training(baton.run(job, tmp_path, *settings, ranks=4), one_rank)


@cpu_only
def test_several_updates_in_a_step_without_a_reference(baton, job, tmp_path):
    settings = ["algorithm.kl=0", "trainer.updates=2", "trainer.epochs=2"]
    run = baton.run(job, tmp_path / "split", *settings, *layout(2, 2, "split"), ranks=4)
    assert_same_training(run, baton.run(job, tmp_path / "one", *settings))


@cpu_only
def test_a_tied_model_with_biases_and_one_kv_head(baton, tmp_path):
    job = write_awkward_job(tmp_path, "qwen2", tie_word_embeddings=True)
    one = baton.run(job, tmp_path / "one")
    assert_same_training(baton.run(job, tmp_path / "2_4", *layout(2, 4), ranks=4), one)
    assert_same_training(baton.run(job, tmp_path / "4_2", *layout(4, 2), ranks=4), one)


@cpu_only
def test_nine_heads_and_three_kv_heads_at_tp_3(baton, tmp_path):
    sizes = {"num_attention_heads": 9, "num_key_value_heads": 3, "hidden_size": 144}
    job = write_awkward_job(tmp_path, "llama_tied", **sizes)
    one = baton.run(job, tmp_path / "one")
    assert_same_training(baton.run(job, tmp_path / "3_3", *layout(3, 3), ranks=3), one)
    assert_same_training(baton.run(job, tmp_path / "1_3", *layout(1, 3, "split"), ranks=4), one)


@cpu_only
def test_a_vocabulary_too_small_for_every_shard_to_have_some(baton, tmp_path):
    settings = {
        "model": MODEL | {"vocab_size": 13, "hidden_size": 64, "num_attention_heads": 4},
        "alphabet": "0123456789=",
        "task": "sort",
        "steps": STEPS,
        "rollout": {"prompts": 6, "group": 8, "max_new_tokens": 4, "top_k": 9},
        "trainer": {"lr": 1e-3, "micro_tokens": 48},
        "eval": {"prompts": 5},
        "log": {"samples": "all"},
    }
    job = write_json(tmp_path / "job.yaml", settings)
    run, one = baton.run(job, tmp_path / "four", *layout(4, 4), ranks=4), baton.run(job, tmp_path / "one")
    assert_same_training(run, one)
    assert run.log("eval_samples") == one.log("eval_samples")


@cpu_only
def test_max_tp_changes_nothing_and_does_not_bind_a_named_tp(baton, job, one_rank, tmp_path):
    baton.run(job, tmp_path, "steps=1", "max_tp=1")
    run = baton.run(tmp_path / "job.yaml", tmp_path, f"steps={STEPS}", *layout(2, 2), ranks=2)
    assert run.series("trainer/tp") == [1, 2, 2] and "warning" not in run.messages
    assert_same_training(run, one_rank)


@cpu_only
def test_fast_numerics_change_only_rounding(baton, job, one_rank, tmp_path):
    run = baton.run(job, tmp_path, "numerics=fast", *layout(2, 4), ranks=4)
    assert_close_first_step(run, one_rank)
    assert max(run.series("logprob_gap/max")) < 1e-4


@cpu_only
def test_a_run_resumes_in_another_layout(baton, job, one_rank, tmp_path):
    baton.run(job, tmp_path, "steps=1", *layout(1, 4), ranks=4)
    baton.run(job, tmp_path, "steps=2", *layout(2, 1, "split"), ranks=3)
    run = baton.run(job, tmp_path, *layout(4, 2), ranks=4)
    assert run.series("trainer/tp") == [4, 1, 2]
    assert_same_training(run, one_rank)


@cpu_only
def test_an_export_at_tp_4_is_whole(baton, job, one_rank, tmp_path):
    baton.run(job, tmp_path, *layout(1, 4), ranks=4)
    folders = tmp_path / "model", one_rank.folder / "model", job.parent / "source"
    export, expected, source = (load_file(folder / "model.safetensors") for folder in folders)
    assert export.keys() == source.keys()
    for name, tensor in export.items():
        assert tensor.shape == source[name].shape, name
        assert torch.equal(tensor, expected[name]) and not torch.equal(tensor, source[name].float()), name


@cpu_only
def test_enough_ranks_are_launched_for_the_layout(baton, job, one_rank, tmp_path):
    run = baton.run(job, tmp_path, *layout(2, 1, "split"), ranks="auto")
    assert run.series("workers") == [3] * STEPS
    assert_same_training(run, one_rank)


@cpu_only
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (layout(3, 1), "rollout.tp is 3, which does not divide the model's 4 heads"),
        (layout(1, 4, "split"), "a multiple of 4 more for the trainer"),
    ],
)
def test_an_impossible_layout_is_refused_with_those_that_work(baton, job, tmp_path, settings, cause):
    messages = baton.run(job, tmp_path / "run", *settings, ranks=4, status=2).messages
    assert messages.count(cause) == 1
    assert "colocated: 1/1 1/2 1/4 2/1 2/2 2/4 4/1 4/2 4/4\n" in messages
    assert "split: 1/1 1/2 2/1 2/2\n" in messages
    assert not (tmp_path / "run" / "job.yaml").exists()


@cpu_only
@pytest.mark.parametrize("cores", [1, 2])
def test_pools_keep_within_an_affinity_mask(baton, job, one_rank, tmp_path, cores):
    allowed = os.sched_getaffinity(0)
    if len(allowed) < cores:
        pytest.skip(f"it needs {cores} cores")
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        alone = baton.run(job, tmp_path / "alone", "threads=auto", "steps=1")
        run = baton.run(job, tmp_path / "split", "threads=auto", *layout(2, 2, "split"), ranks=4)
    finally:
        os.sched_setaffinity(0, allowed)
    threads = re.search(r"(\d+) thread", alone.log("logs/launches")[0]["trainer"]["device"])[1]
    assert int(threads) <= cores  # a container's quota may allow fewer
    assert " 1 thread" in run.log("logs/launches")[0]["trainer"]["device"]
    assert_same_training(run, one_rank)


@cpu_only
def test_two_jobs_share_a_host(baton, job, one_rank, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(baton.run, job, tmp_path / placement, *layout(2, 1, placement), ranks=ranks)
            for placement, ranks in [("colocated", 2), ("split", 3)]
        ]
    for run in runs:
        assert_same_training(run.result(), one_rank)


@gpu_only
def test_fast_numerics_stay_close_on_a_gpu(baton, job, tmp_path):
    runs = [
        baton.run(job, tmp_path / numerics, f"numerics={numerics}", *layout(2, 2), ranks=2)
        for numerics in ("exact", "fast")
    ]
    for name in ("entropy", "grad_norm"):
        assert runs[1].series(name)[0] == pytest.approx(runs[0].series(name)[0], rel=0.02)


@gpu_only
def test_only_visible_gpus_are_used(baton, job, one_rank, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    assert_same_training(baton.run(job, tmp_path / "by name", ranks=2), one_rank)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cannot use GPU 0" in baton.run(job, tmp_path / "none", status=2).messages
    assert "on CPU" in baton.run(job, tmp_path / "auto", "device=auto").messages


@gpu_only
def test_the_reference_can_run_on_a_cpu_beside_a_gpu(baton, job, one_rank, tmp_path):
    placement = [
        {"roles": ["rollout", "trainer"], "ranks": [0]},
        {"roles": ["reference"], "ranks": [1], "device": "cpu"},
    ]
    run = baton.run(job, tmp_path, f"placement={json.dumps(placement)}", ranks=2)
    assert_on_policy(run)
    assert run.samples_of(1) == one_rank.samples_of(1)
    # Before any update, the reference differs from the policy only as fp32 does from bf16.
    assert 0 < run.series("kl")[0] < 1e-2
