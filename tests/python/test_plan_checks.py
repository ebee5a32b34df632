"""`baton plan` refuses what `baton run` refuses, in the same words, and both give true advice."""

import json
import re

import pytest
from jobs import MODEL, ROOT, write_json, write_rows, write_small_job
from user_code import python_item, write_job

CLUSTER = f"--cluster={ROOT / 'configs/clusters/h100-1.yaml'}"
REGEX = "type: regex, pattern: a"


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python_item(tmp_path, "def compute_score(:", "broken.py")
    write_rows(tmp_path / "long.jsonl", [{"prompt": "a" * 2000}])
    write_rows(tmp_path / "many.jsonl", [{"prompt": "a"}] * 1025)
    write_rows(tmp_path / "puzzles.jsonl", [{"prompt": "a", "nums": [1, 2], "target": 3}])
    write_json(tmp_path / "damaged/config.json", MODEL)
    (tmp_path / "damaged/model.safetensors").write_bytes(b"cut")
    write_json(tmp_path / "taken/metrics.jsonl", {})
    return write_job(
        tmp_path, [{"type": "regex", "pattern": "a"}], {"output": "run", "device": "cpu", "trainer": {}}
    )


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data.train=absent.jsonl"], "absent.jsonl"),
        (["data.eval=long.jsonl"], "long.jsonl:1: the prompt's"),
        (["env.rewards=[math]"], 'train.jsonl:1: the row has no "answer"'),
        (["env.rewards=[{type: python, path: broken.py}]"], "SyntaxError"),
        (["env.tools=[calculator]"], "chat template"),
        ([f"env.rewards=[{{{REGEX}, sources: [train, tset]}}]"], '"tset" in its `sources`, which is no row'),
        (
            [f"env.rewards=[{{{REGEX}, sources: many}}]", "data.eval=many.jsonl"],
            "no reward applies to the row",
        ),
        (["env.rewards=[math, countdown]", "data.train=puzzles.jsonl"], "the reward math applies to no row"),
        (["eval.pass_by=right"], 'eval.pass_by has "right"'),
        (["model=./damaged"], "model.safetensors"),
        (["output=taken"], "which no run wrote"),
        (["hosts=['localhost:1']", "workers=2"], "the hosts take only 1"),
        (["rollout.kv_tokens=1"], "rollout.kv_tokens is 1"),
        (["rollout.prompts=262144", "rollout.group=4096"], "a step is too large"),
        (["rollout.prompts=65536", "rollout.max_new_tokens=32000"], "4294967296 tokens in all"),
        (["rollout.prompts=262144", "rollout.max_lag=64"], "sampling ahead is too large"),
        (["rollout.prompts=2048", "teacher.gate_samples=4096"], "the teacher's gate is too large"),
        (["data.eval=many.jsonl", "eval.samples=4096", "eval.temperature=1"], "an evaluation is too large"),
    ],
)
def test_plan_and_run_refuse_alike(baton, job, overrides, cause):
    planned, ran = (baton.call(command, job, *overrides, status=2)[1] for command in ("plan", "run"))
    assert cause in planned and planned.strip().splitlines()[-1] in ran


def test_a_plan_refuses_what_a_run_could_not_resume_with(baton, job):
    baton.call("run", job, "steps=1")
    assert "a resumed run cannot change seed" in baton.call("plan", job, "seed=1", status=2)[1]
    baton.call("plan", job)
    write_rows(job.with_name("train.jsonl"), [{"prompt": "another"}])
    planned, ran = (baton.call(command, job, status=2)[1] for command in ("plan", "run"))
    assert "`data.train` have changed" in planned and planned.strip() in ran


def test_a_config_will_do_and_rows_are_still_checked(baton, job, tmp_path):
    write_json(tmp_path / "bare/config.json", MODEL)
    arguments = ["plan", job, "model=./bare", "device=auto", CLUSTER]
    assert "no tokenizer.json" in baton.call(*arguments)[0]
    assert 'the row has no "answer"' in baton.call(*arguments, "env.rewards=[math]", status=2)[1]


def test_a_plan_for_other_hosts_needs_neither_their_data_nor_their_code(baton, job):
    overrides = ["data.train=absent.jsonl", "env.rewards=[{type: python, function: absent.f}]", "device=auto"]
    notes = baton.call("plan", job, CLUSTER, *overrides)[0]
    assert "absent.jsonl" in notes and "on this host the job would be refused" in notes


def test_a_step_of_65536_long_episodes_is_allowed(baton, tmp_path):
    rollout = {"prompts": 4096, "group": 16, "max_new_tokens": 32000, "max_lag": 2}
    job = write_small_job(
        tmp_path, model=MODEL | {"max_position_embeddings": 32768}, rollout=rollout, trainer={}
    )
    assert json.loads(baton.call("plan", job, "--json", CLUSTER)[0])["time/step"] > 0


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("trainer.total_epochs", "set `steps`"),
        ("num_train_epochs", "set `steps`"),
        ("actor_rollout_ref.actor.ppo_epochs", "`trainer.epochs`"),
        ("actor_rollout_ref.rollout.n", "`rollout.group`"),
        ("actor_rollout_ref.rollout.val_kwargs.n", "`eval.samples`"),
        ("critic.optim.lr", "`critic.lr`"),
        ("beta", "`algorithm.kl`"),
        ("algorithm.epsilon", "`algorithm.clip_low`"),
        ("rollout.gpu_memory_utilization", "`baton settings` lists the keys"),
        ("rollout.temprature", 'the nearest is "rollout.temperature"'),
    ],
)
def test_an_unknown_key_gets_true_advice(baton, job, key, advice):
    assert advice in baton.call("plan", job, f"{key}=1", status=2)[1]


def test_each_key_that_advice_names_exists():
    settings = (ROOT / "docs/settings.md").read_text()
    named = re.findall(r"`([\w.]+)`", (ROOT / "orchestrator/spec/foreign_keys.c").read_text())
    assert len(named) > 50 and [key for key in named if f"| `{key}` |" not in settings] == []
