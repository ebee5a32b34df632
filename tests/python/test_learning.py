"""Each algorithm learns. These are short runs on two digits; bench/algorithms.py has the whole ones."""

from statistics import mean

import pytest
from jobs import ROOT, write_rows

EXAMPLES = ROOT / "configs" / "algorithms"
SHORT = ["task.length=2", "rollout.max_new_tokens=2", "model.num_hidden_layers=1", "checkpoint.every=0"]
SHORT += ["trainer.lr=3e-3", "trainer.warmup_steps=0", "trainer.schedule=constant", "eval.prompts=0"]


def at_end(run, name):
    return mean(run.series(name)[-5:])


@pytest.mark.parametrize("name", ["grpo", "dr_grpo", "dapo", "gspo", "cispo", "rloo", "reinforce_pp", "ppo"])
def test_an_example_s_reward_rises(baton, tmp_path, name):
    prompts = 128 if name in ("reinforce_pp", "ppo") else 16
    run = baton.run(
        EXAMPLES / f"{name}.yaml", tmp_path / "run", *SHORT, "steps=40", f"rollout.prompts={prompts}"
    )
    assert run.series("reward/mean")[0] < 0.2 and at_end(run, "reward/mean") > 0.3
    if name == "ppo":
        assert at_end(run, "critic/value") == pytest.approx(at_end(run, "reward/mean"), abs=0.15)


@pytest.fixture(scope="module")
def half_wrong(baton, tmp_path_factory):
    """The sft run of a teacher that answers wrongly where a prompt begins with 5 to 9."""
    folder = tmp_path_factory.mktemp("teacher")
    rows = [
        {"prompt": f"{a}{b}=", "completion": f"{b}{a}" if a < 5 else "=="}
        for a in range(10)
        for b in range(10)
    ]
    path = write_rows(folder / "rows.jsonl", rows)
    data = ["task=null", f"data.train={path}", f"data.eval={path}", "eval.prompts=auto"]
    sizes = ["steps=60", "rollout.prompts=32", "rollout.max_new_tokens=3"]
    return baton.run(EXAMPLES / "sft.yaml", folder / "run", *SHORT[2:], *data, *sizes)


@pytest.fixture(scope="module")
def students(baton, half_wrong, tmp_path_factory):
    """By the number of the gate's samples."""
    folder = tmp_path_factory.mktemp("students")
    settings = [*SHORT, "steps=70", "rollout.prompts=16", "rollout.group=8"]
    settings += [f"teacher.model={half_wrong.folder / 'model'}"]
    return {
        n: baton.run(EXAMPLES / "distill.yaml", folder / f"{n}", *settings, f"teacher.gate_samples={n}")
        for n in (0, 2)
    }


def test_sft_lowers_its_held_out_loss(half_wrong):
    before, after = (line["eval/loss"] for line in half_wrong.log("eval"))
    assert before > 2 and after < 0.2
    assert "eval/pass@1" not in half_wrong.log("eval")[0]  # it has no rewards to pass


def test_a_student_s_kl_to_its_teacher_falls(students):
    print("KL to the teacher:", students[0].series("teacher/kl")[0], "to", at_end(students[0], "teacher/kl"))
    assert 0 < at_end(students[0], "teacher/kl") < students[0].series("teacher/kl")[0] / 2


def test_with_a_teacher_that_is_wrong_on_half_the_prompts_the_gate_gives_more_reward(students):
    trusting, gated = (at_end(students[n], "reward/mean") for n in (0, 2))
    print(f"reward: {trusting:.2f} without the gate, {gated:.2f} with it")
    assert mean(students[2].series("teacher/gate_fraction")) == pytest.approx(0.5, abs=0.1)
    assert trusting < 0.6 and gated > 0.7  # the teacher itself earns a half
