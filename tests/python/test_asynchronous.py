"""Rollout that runs ahead of training, and prompts that dynamic sampling passes over."""

import math
import statistics

import pytest
from jobs import ROOT, write_small_job
from layout_jobs import layout, write_awkward_job

OVERLAPPING = "placement=[{roles: [rollout], ranks: [0, 1]}, {roles: [trainer, reference], ranks: [1, 2]}]"
LAYOUTS = {
    "one rank": (1, ()),
    "colocated, TP 2": (2, layout(2, 1)),
    "split": (3, layout(2, 1, "split")),
    "overlapping": (3, (OVERLAPPING,)),
}


def episodes_by_step(run):
    return [[sample["episode"] for sample in run.samples_of(step)] for step in run.series("step")]


@pytest.mark.parametrize("name", LAYOUTS)
def test_lag_is_bounded_and_each_episode_is_trained_once(baton, tmp_path, name):
    ranks, overrides = LAYOUTS[name]
    job = write_awkward_job(tmp_path)
    run = baton.run(job, tmp_path / "run", "steps=8", "rollout.max_lag=2", *overrides, ranks=ranks)
    assert 0 < max(run.series("rollout/lag")) <= 2
    assert run.series("logprob_gap/max") == [0] * 8  # of the tokens that the newest weights sampled
    assert episodes_by_step(run) == [list(range(20 * step, 20 * step + 20)) for step in range(8)]


def test_a_resume_samples_again_what_was_in_flight(baton, tmp_path):
    job = write_small_job(tmp_path, checkpoint={"every": 2, "keep": 3})
    first = baton.run(job, tmp_path / "run", "steps=6", "rollout.max_lag=1")
    before = episodes_by_step(first)
    for later in ("step-4", "step-6"):
        (first.folder / "checkpoints" / later).rename(tmp_path / later)
    assert episodes_by_step(baton.run(job, first.folder, "steps=6", "rollout.max_lag=1")) == before


def test_it_still_learns(baton, tmp_path):
    job = ROOT / "configs/asynchronous.yaml"
    short = ["task.length=2", "rollout.max_new_tokens=2", "model.num_hidden_layers=1", "rollout.prompts=16"]
    run = baton.run(job, tmp_path, *short, "steps=100", "trainer.lr=5e-3", ranks=2)
    assert max(run.series("rollout/lag")) == 1
    assert run.series("reward/mean")[0] < 0.2 < 0.8 < run.metrics[-1]["eval/reward/mean"]


def groups_of(samples, size):
    return [samples[first : first + size] for first in range(0, len(samples), size)]


def write_dynamic_job(folder):
    """About half of its groups have equal rewards."""
    return write_small_job(
        folder,
        steps=6,
        env={"rewards": [{"type": "regex", "pattern": "^[a-z]"}]},
        algorithm={"dynamic_sampling": True},
        checkpoint={"every": 3},
    )


def test_dynamic_sampling_keeps_the_same_groups_on_any_ranks_and_through_a_resume(baton, tmp_path):
    job = write_dynamic_job(tmp_path)
    run = baton.run(job, tmp_path / "alone")
    groups = groups_of(run.samples, 4)
    assert all(len({sample["reward"] for sample in group}) == 2 for group in groups)
    assert groups[-1][0]["episode"] // 4 + 1 == 18 + sum(run.series("rollout/dropped_prompts")) > 18

    other = baton.run(job, tmp_path / "three", "env.workers=4", ranks=3)
    other.assert_same_results(run)
    (other.folder / "checkpoints/step-6").rename(tmp_path / "aside")
    baton.run(job, other.folder, ranks=2).assert_same_results(run)


def test_dynamic_sampling_gives_up_after_its_limit(baton, tmp_path):
    job = write_dynamic_job(tmp_path)
    never = "env.rewards=[{type: regex, pattern: 'x{9}'}]"
    run = baton.run(job, tmp_path / "run", never, "algorithm.max_resamples=2", "steps=2")
    assert run.series("rollout/dropped_prompts") == [6, 6]


def test_the_benchmarks_lengths_are_log_normal(baton, tmp_path):
    rollout = {"prompts": 100, "group": 8, "max_new_tokens": 300, "ignore_eos": True, "tail_median": 20}
    run = baton.run(write_small_job(tmp_path, steps=1, rollout=rollout, trainer={}), tmp_path / "run")
    logarithms = [math.log(len(sample["completion_ids"])) for sample in run.samples]
    assert math.exp(statistics.median(logarithms)) == pytest.approx(20, rel=0.15)
    assert statistics.stdev(logarithms) == pytest.approx(1, rel=0.1)
