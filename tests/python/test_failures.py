"""What a failed reward does to learning and to evaluations, and what it leaves for the user."""

import json
import os
import signal

import pytest
from jobs import MODEL, read_rows, write_rows
from live_jobs import wait_until
from user_code import python_item, run_reward, score, write_job

GRADER = """
    def check(text):
        return 1 / (len(text.encode()) % 3)

    def compute_score(solution_str):
        return -1 if check(solution_str) == 1 else 1
"""
CLASSIFIER = MODEL | {"architectures": ["LlamaForSequenceClassification"], "num_labels": 1}
SETTINGS = {"steps": 3, "rollout": {"prompts": 4, "group": 4, "max_new_tokens": 4}}


def write_crashing_job(folder, *more, **env):
    return write_job(folder, [python_item(folder, GRADER), *more], SETTINGS, **{"max_failure_rate": 1} | env)


def status_of(baton, folder):
    return json.loads(baton.call("status", folder, "--json")[0])


@pytest.mark.parametrize(
    ("size", "overrides"),
    [
        (4, ["algorithm.name=dapo", "algorithm.max_resamples=2"]),
        (4, ["algorithm.name=rloo", "algorithm.kl=5"]),
        (4, [f"reward_model={json.dumps({'model': CLASSIFIER, 'weight': 100})}"]),
        (16, ["algorithm.name=ppo", "algorithm.gamma=0.5", "algorithm.kl=5", "critic.lr=0.1"]),
    ],
)
def test_a_failed_sample_never_comes_out_ahead(baton, tmp_path, size, overrides):
    samples = baton.run(write_crashing_job(tmp_path), tmp_path / "run", *overrides).samples
    below_zero = 0
    for first in range(0, len(samples), size):
        scored = [s for s in samples[first : first + size] if "failures" not in s]
        for failed in (s for s in samples[first : first + size] if "failures" in s):
            assert failed["reward"] == min([0] + [s["reward"] for s in scored])
            assert all(failed["advantage"] <= s["advantage"] for s in scored)
            below_zero += failed["reward"] < 0
    assert below_zero > 3


def test_failures_give_the_same_weights_on_one_worker_and_on_three(baton, tmp_path):
    job = write_crashing_job(tmp_path)
    one, three = (baton.run(job, tmp_path / str(ranks), ranks=ranks) for ranks in (1, 3))
    assert three.series("workers") == [3] * 3 and min(one.series("env/failures")) > 0
    assert len(set(one.series("weights_hash"))) == 3
    assert one.series("weights_hash") == three.series("weights_hash") and one.samples == three.samples


def test_under_zero_a_reward_model_adds_nothing_to_a_failed_sample(baton, tmp_path):
    job = write_crashing_job(tmp_path, on_failure="zero")
    run = baton.run(job, tmp_path / "run", f"reward_model={json.dumps({'model': CLASSIFIER})}")
    assert {sample["reward"] for sample in run.samples if "failures" in sample} == {0}


def test_a_teacher_does_not_pass_its_gate_by_crashing_the_grader(baton, tmp_path):
    """A failure's total is -1, which would reach the threshold."""
    settings = {"steps": 1, "rollout": SETTINGS["rollout"], "algorithm": {"name": "distill"}}
    settings["teacher"] = {"model": MODEL, "gate_samples": 2, "gate_threshold": -1}
    job = write_job(tmp_path, [reader(tmp_path, "x")], settings, max_failure_rate=1)
    write_rows(tmp_path / "train.jsonl", [{"prompt": "p", "x": x} for x in (1, -1, "broken", -1)])
    run = baton.run(job, tmp_path / "run")
    assert run.series("teacher/gate_fraction") == [0.75]
    assert "failed for 2 of 8 answers of the teacher" in run.messages
    assert [sample["advantage"] for sample in run.samples if "failures" in sample] == [0] * 4


def test_on_a_terminal_a_warning_begins_below_the_progress_line(baton, tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_TERMINAL", "1")
    messages = baton.run(write_crashing_job(tmp_path), tmp_path / "run").messages
    assert "left\x1b[K\nwarning: step 2" in messages
    assert messages.count("\x1b[K") == messages.count("\x1b[K\n")


def test_baton_reward_compares_a_failure_with_its_group(baton, tmp_path):
    rows = ["a", "abc", "ab", {"prompt": "other", "completion": "abc"}]
    for policy, expected in [("lowest", [-1, -1, 1, 0]), ("zero", [-1, 0, 1, 0])]:
        lines = score(baton, tmp_path, [python_item(tmp_path, GRADER)], rows, on_failure=policy)
        assert [line["reward"] for line in lines] == expected


def write_evaluation(folder, rewards, rows, **env):
    """Rewards can read what to give from the row."""
    write_rows(folder / "rows.jsonl", [{"prompt": "p"} | row for row in rows])
    settings = {"steps": 0, "data": {"train": "rows.jsonl", "eval": "rows.jsonl"}}
    return write_job(folder, rewards, settings, max_failure_rate=1, **env)


def reader(folder, column, **keys):
    source = f"def f(completions, {column}): return {column}"
    return python_item(folder, source, f"{column}.py", function="f", **keys)


@pytest.mark.parametrize("policy", ["lowest", "ignore"])
def test_a_failure_does_not_flatter_an_evaluation(baton, tmp_path, policy):
    rows = [{"x": value} for value in (1, -1, "broken", "broken")]
    job = write_evaluation(tmp_path, [reader(tmp_path, "x")], rows, on_failure=policy)
    [metrics] = baton.run(job, tmp_path / "run", "eval.pass_reward=-1").log("eval")
    assert metrics["eval/reward/mean"] == metrics["eval/sources/rows/reward/mean"] == -0.5
    assert metrics["eval/pass@1"] == 0.5


def test_pass_at_k_counts_right_answers(baton, tmp_path):
    cases = {
        "wrong": {"x": 0, "y": 1},
        "right": {"x": 1, "y": 0},
        "unknown": {"x": None, "y": 1},
        "sum": {"x": 1, "y": 1, "answer": "123456789"},
    }
    rewards = [
        reader(tmp_path, "y", name="format"),
        {"type": "regex", "pattern": "^"},
        reader(tmp_path, "x", weight=0.5),
        {"type": "length", "weight": 9},
        {"type": "math", "sources": "sum"},
    ]
    job = write_evaluation(tmp_path, rewards, [row | {"data_source": name} for name, row in cases.items()])
    for at, (overrides, expected) in enumerate([([], [0, 1, 0, 0]), (["eval.pass_by=format"], [1, 0, 1, 1])]):
        run = baton.run(job, tmp_path / str(at), "eval.samples=8", *overrides)
        [metrics] = run.log("eval")
        assert [metrics[f"eval/sources/{name}/pass@1"] for name in cases] == expected
        assert "eval/pass@2" not in metrics and len(run.log("eval_samples")) == len(cases)
        assert "pass@8 needs an eval.temperature above 0" in run.messages


@pytest.mark.parametrize("env", [{"on_failure": "stop"}, {"max_failure_rate": 0}])
def test_a_job_that_a_reward_ends_keeps_the_evidence_and_shows_as_failed(baton, tmp_path, env):
    job, folder = write_crashing_job(tmp_path, **env), tmp_path / "run"
    if "on_failure" in env:
        run = baton.run_under_mpirun(job, folder, ranks=2, status=1)
    else:
        run = baton.run(job, folder, status=1)
    assert f"the sample and the traceback are in {folder}/logs/failures.jsonl" in run.messages
    [kept] = run.log("logs/failures")
    assert "line 3, in check" in kept["traceback"] and "train.jsonl:" in kept["cause"]
    assert kept["step"] == 1 and len(kept["completion"].encode()) % 3 == 0 and "+" in kept["prompt"]
    status = status_of(baton, folder)
    assert status["state"] == "failed" and "ZeroDivisionError" in status["cause"]
    assert "ZeroDivisionError" in baton.call("status", folder)[0]
    baton.run(job, folder, "env.on_failure=zero", "env.max_failure_rate=1")
    assert status_of(baton, folder)["state"] == "finished"


def test_a_killed_rank_shows_as_failed(baton, tmp_path):
    source = f"""
        import os, time

        def compute_score(solution_str):
            open("{tmp_path}/called", "w").close()
            time.sleep(600)
    """
    job, folder = write_job(tmp_path, [python_item(tmp_path, source)]), tmp_path / "run"
    with baton.start(*baton.run_arguments(job, folder, "max_restarts=0")) as process:
        wait_until((tmp_path / "called").exists, "the first call")
        os.kill(status_of(baton, folder)["ranks"][0]["pid"], signal.SIGKILL)
        process.communicate(timeout=120)
    status = status_of(baton, folder)
    assert process.returncode == 1 and status["state"] == "failed" and "signal 9" in status["cause"]


def test_what_is_kept_of_failures_is_bounded(baton, tmp_path):
    source = "def compute_score(solution_str): raise ValueError('é' * 1000000)"
    job = write_job(tmp_path, [python_item(tmp_path, source)], {"steps": 1}, max_failure_rate=1)
    log = baton.run(job, tmp_path / "run").folder / "logs/failures.jsonl"
    assert log.stat().st_size < 40000 and "in compute_score" in read_rows(log)[0]["traceback"]
    os.truncate(log, 4 << 20)
    baton.run(job, tmp_path / "run", "steps=2")
    assert [line["step"] for line in read_rows(log)] == [2]


def test_a_pattern_that_blows_up_is_named_as_the_cause(baton, tmp_path):
    [line] = score(baton, tmp_path, [{"type": "regex", "pattern": "(a+)+$"}], ["a" * 60 + "!"])
    assert "its pattern backtracks too much" in line["failures"]["regex"]


HOSTILE = "\x1b[2J\r\x9b\u202e\u2066\x7fé"
SHOWN = r"\u001b[2J\u000d\u009b\u202e\u2066\u007fé"


def test_users_text_reaches_the_terminal_as_text(baton, tmp_path):
    def assert_plain(*texts):
        assert not set("\x1b\r\x9b\u202e\u2066\x7f\ufffd") & set("".join(texts))

    rewards = [python_item(tmp_path, f"def compute_score(solution_str): raise ValueError({HOSTILE!a})")]
    job, rows = write_job(tmp_path, rewards), write_rows(tmp_path / "rows.jsonl", [{"completion": ""}])
    output, messages = baton.call("reward", job, rows, status=1)
    assert "\x9b\u202e" in json.loads(output)["failures"]["python"]
    run = baton.run(job, tmp_path / "run", status=1)
    status = baton.call("status", run.folder)[0]
    assert r"\u202e" in run.messages and r"\u202e" in status
    assert_plain(output, messages, run.messages, status)
    for messages in (
        run_reward(baton, tmp_path, ["math"], [{"completion": "", HOSTILE: 1}], status=2)[1],
        baton.call("plan", job, f"{HOSTILE}=1", status=2)[1],
        baton.call("export", tmp_path / HOSTILE, "--to", tmp_path / "to", status=2)[1],
    ):
        assert SHOWN in messages
        assert_plain(messages)
    assert r"\x9b" in baton.call("run", os.fsdecode(b"\x9b.yaml"), status=2)[1]
