"""One job that is rescaled, live, through every kind of layout has the weights of one rank at every step.

BATON_TEST_LONG visits all layouts of up to 8 ranks. On a GPU, whose ranks share it, there are up to 4.
"""

import json
import os
import random
import re
from itertools import product
from typing import NamedTuple

from jobs import DEVICE, write_rows
from layout_jobs import write_awkward_job
from live_jobs import LiveJob

SLICE = 12


class Layout(NamedTuple):
    tp: int
    dp: int
    cp: int
    is_sharded: bool
    rollout_tp: int

    def options(self):
        sizes = {"workers": self.tp * self.dp, "trainer-tp": self.tp, "trainer-cp": self.cp}
        others = {"shard-weights": self.is_sharded, "rollout-tp": self.rollout_tp}
        return [f"--{name}={json.dumps(value)}" for name, value in (sizes | others).items()]


def every_layout():
    """In a seeded order, so that moves of all sorts lie between them."""
    chance = random.Random(0)
    layouts = [
        Layout(tp, dp, cp, is_sharded, chance.choice([size for size in (1, 2, 4, 8) if tp * dp % size == 0]))
        for tp, dp, cp, is_sharded in product([1, 2, 4, 8], range(1, 9), [1, 2, 4], [False, True])
        if tp * dp <= 8 and dp % cp == 0 and (dp > 1 or not is_sharded)
    ]
    return chance.sample(layouts, len(layouts))


# A trainer that is cut like the sampler shares its whole weights, so most sharded ones here are not.
SAMPLE = [
    Layout(8, 1, 1, False, 2),
    Layout(1, 8, 4, True, 8),
    Layout(4, 2, 2, True, 1),
    Layout(1, 3, 1, True, 1),
    Layout(2, 4, 2, False, 4),
    Layout(1, 7, 1, False, 1),
]
GPU_SAMPLE = [Layout(2, 1, 1, False, 1), Layout(1, 2, 2, False, 1), Layout(1, 2, 1, True, 2)]
SOME, MORE = (SAMPLE, every_layout()) if DEVICE == "cpu" else (GPU_SAMPLE, [Layout(2, 2, 2, True, 1)])
LAYOUTS = SOME + (MORE if os.environ.get("BATON_TEST_LONG") else [])


def write_job(folder):
    """Every other prompt takes 4 slices or more, and the rest leave room in one."""
    job = write_awkward_job(folder, num_attention_heads=8, num_key_value_heads=2)
    prompts = [f"{i}:" + " 7 +" * count for i, count in enumerate([0, 12, 0, 13, 0, 17])]
    write_rows(folder / "train.jsonl", [{"prompt": prompt} for prompt in prompts])
    return job


def move_to(live, layout):
    """Returns a step that ran in it."""
    answer, _ = live.call("rescale", *layout.options())
    step = int(re.match(r"rescaled after step (\d+), live", answer)[1]) + 1
    placement = live.running(after=step - 1)["placement"]
    trainer = [placement["trainer"][key] for key in ("tp", "dp", "cp", "shard_weights")]
    assert Layout(*trainer, placement["rollout"]["tp"]) == layout
    return step


def test_one_sequence_of_hashes_through_every_layout(baton, tmp_path):
    training = [f"trainer.micro_tokens={SLICE}", "trainer.lr=1e-4", "data.shuffle=false"]
    training += [f"rollout.prompts={3 if DEVICE == 'cpu' else 2}"]
    ranks = max(layout.tp * layout.dp for layout in LAYOUTS)
    launch = [f"max_workers={ranks}", "workers=1", "placement=colocated", "checkpoint.every=0"]
    with LiveJob(baton, write_job(tmp_path), tmp_path / "run", *training, *launch) as live:
        live.running()
        steps = [move_to(live, layout) for layout in LAYOUTS]
        run = live.stop()
        live.assert_undisturbed(*training)
    assert len(run.log("logs/launches")) == 1
    assert set(run.series("logprob_gap/max")) == set(run.series("skipped_updates")) == {0}
    for step in steps:
        rows = [len(sample["prompt_ids"] + sample["completion_ids"]) - 1 for sample in run.samples_of(step)]
        assert min(rows) <= SLICE and max(rows) > 3 * SLICE and run.metrics[step - 1]["grad_norm"] > 0
