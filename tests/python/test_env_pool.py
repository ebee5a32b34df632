"""Rewards that misbehave cost their own samples and nothing else, and the pool follows the load."""

import json

import pytest
from jobs import Run
from live_jobs import is_alive, wait_until
from user_code import outcomes, python_item, run_reward, score, write_job

# The completion is the code to run.
OBEDIENT = """
    import ctypes, os, signal, subprocess, sys, time

    def spin():
        while True:
            try:
                time.sleep(0.01)
            except Exception:
                pass

    def spin_unstoppably():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(600)

    def with_alarm():
        def ring(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            time.sleep(600)
        except TimeoutError:
            return 7

    def die_once(mark):
        if not os.path.exists(mark):
            open(mark, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return 5

    def compute_score(solution_str):
        return eval(solution_str)
"""


def assert_outcomes(baton, folder, cases, **env):
    """Each case is followed by a plain one, which must be untouched."""
    rows = [row for case in cases for row in (case, "1")]
    lines, messages = run_reward(baton, folder, [python_item(folder, OBEDIENT)], rows, **env)
    assert outcomes(lines)[1::2] == [1] * len(cases)
    for (case, expected), line in zip(cases.items(), lines[::2], strict=True):
        if isinstance(expected, str):
            assert line["reward"] == 0 and expected in line["failures"]["python"], case
        else:
            assert outcomes([line]) == [expected], case
    return messages


def test_a_value_that_is_no_number_fails_its_sample(baton, tmp_path):
    cases = {
        "None": "it returned None",
        "float('nan')": "it returned nan",
        "-float('inf')": "it returned -inf",
        "'1'": "it returned '1'",
        "[1, 2]": "not a finite number",
        "1e300": "at most 1e+30",
        "10**400": "OverflowError",
        "{'acc': 1}": "has no score",
        "1 / 0": "user.py:32: ZeroDivisionError",
        "{'score': True, 'odd': [float('nan'), object(), '\\ud800']}": 1,
    }
    assert "failed for 9 of 20 rows" in assert_outcomes(baton, tmp_path, cases)


def test_a_bad_list_fails_its_group_and_a_bad_item_its_sample(baton, tmp_path):
    reward = python_item(tmp_path, "def f(prompts, completions): return eval(prompts[0])", function="f")
    prompts = ["[1]", "[1, 2]", "[None, 3]", "[4, float('nan')]", "None"]
    lines = score(
        baton, tmp_path, [reward], [{"prompt": each, "completion": ""} for each in prompts for _ in "ab"]
    )
    assert outcomes(lines) == [
        *["it returned 1 values for 2 samples"] * 2,
        *[1, 2, None, 3, 4, "it returned nan, which is not a finite number"],
        *["it returned None, and not a list"] * 2,
    ]


def test_a_reward_may_print_use_an_alarm_or_die(baton, tmp_path):
    cases = {
        "with_alarm()": 7,
        "print('from Python') or os.system('echo from a child; cat') or 3": 3,
        "sys.exit(4)": "SystemExit: 4",
        "os._exit(4)": "exited with status 4",
        "ctypes.string_at(0)": "died: Segmentation fault",
        f"die_once({str(tmp_path / 'died')!r})": 5,
        "2 if os.fork() else sys.exit()": 2,
    }
    messages = assert_outcomes(baton, tmp_path, cases, workers=1)
    assert "from Python\n" in messages and "from a child\n" in messages


def test_a_reward_that_never_returns_times_out(baton, tmp_path):
    cases = {"spin()": "timed out after 2 s", "spin_unstoppably()": "timed out after 2 s"}
    assert_outcomes(baton, tmp_path, cases, workers=2, timeout=2)


def test_what_a_reward_starts_ends_with_the_job(baton, tmp_path):
    rows = [f"subprocess.Popen(['sleep', '600'], start_new_session={own}).pid" for own in (False, True)]
    rows.append("os.fork() or time.sleep(600)")
    pids = outcomes(score(baton, tmp_path, [python_item(tmp_path, OBEDIENT)], rows))
    wait_until(lambda: not any(is_alive(int(pid)) for pid in pids), "the children to end")


def test_the_command_fails_where_the_job_would(baton, tmp_path):
    rewards = [python_item(tmp_path, OBEDIENT)]
    lines, messages = run_reward(baton, tmp_path, rewards, ["1", "x", "y"], status=1, max_failure_rate=0.5)
    assert len(lines) == 3 and "2 of 3 rows, which would stop the job" in messages


def write_flaky_job(folder, **env):
    """One sample of each step's first group fails, by way of killing its worker in the second step."""
    source = """
        import os

        def f(prompts, completions, trainer_state):
            is_first = int(prompts[0][0]) == 3 * trainer_state.global_step
            if is_first and trainer_state.global_step == 1:
                os._exit(1)
            return ["broken" if is_first else 1, 2, 3, 7]
    """
    rewards = [python_item(folder, source, name="flaky", function="f"), {"type": "regex", "pattern": "^"}]
    return write_job(folder, rewards, {"steps": 2, "data": {"train": "train.jsonl", "shuffle": False}}, **env)


@pytest.mark.parametrize("policy", ["zero", "ignore"])
def test_failures_follow_the_policy_and_are_counted(baton, tmp_path, policy):
    run = baton.run(write_flaky_job(tmp_path, on_failure=policy), tmp_path / "run")
    assert run.series("env/failures") == run.series("env/failures/flaky") == [1, 4]
    assert run.series("env/failures/regex") == [0, 0] and run.series("env/replaced") == [0, 2]
    assert run.series("rewards/flaky") == pytest.approx([38 / 11, 13 / 4])
    assert "step 1: the reward flaky failed for 1 of 12 samples" in run.messages
    assert "train.jsonl:1: it returned 'broken'" in run.messages
    hit, *others = (run.samples[at : at + 4] for at in (0, 4, 8, 16, 20))
    assert [sample["reward"] for sample in hit] == [0, 3, 4, 8]
    assert sum(sample["advantage"] for sample in hit) == pytest.approx(0, abs=1e-6)
    assert hit[0]["advantage"] == 0 if policy == "ignore" else hit[0]["advantage"] < -1
    spread = (20.75 / 3) ** 0.5
    for group in others:
        expected = [(reward - 3.25) / spread for reward in (1, 2, 3, 7)]
        assert [sample["advantage"] for sample in group] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("env", "steps", "cause"),
    [
        ({"on_failure": "stop"}, 0, "the reward flaky failed, and env.on_failure is `stop`"),
        ({"max_failure_rate": 0.25}, 1, "4 of 12 samples, which is over env.max_failure_rate"),
    ],
)
def test_failures_stop_the_job_before_it_learns_from_them(baton, tmp_path, env, steps, cause):
    run = baton.run(write_flaky_job(tmp_path, **env), tmp_path / "run", status=1)
    assert run.messages.count(cause) == 1 and len(run.metrics) == steps


def test_the_pool_grows_while_calls_wait(baton, tmp_path):
    """No call returns until six processes are in one."""
    source = f"""
        import os, time

        def compute_score(solution_str):
            open(f"{tmp_path}/in/{{os.getpid()}}", "w").close()
            while len(os.listdir("{tmp_path}/in")) < 6:
                time.sleep(0.1)
            return 1
    """
    (tmp_path / "in").mkdir()
    job = write_job(tmp_path, [python_item(tmp_path, source)], {"steps": 1}, max_workers=6, timeout=300)
    (step,) = baton.run(job, tmp_path / "run").metrics
    assert (step["env/workers"], step["env/failures"]) == (6, 0) and step["time/env_queue"] > 0


def test_a_slow_reward_is_not_taken_for_a_stuck_rank(baton, tmp_path):
    reward = python_item(
        tmp_path, "import time\ndef f(completions): return [time.sleep(6) or 1]", function="f"
    )
    settings = {"steps": 1, "timeout": 4, "rollout": {"prompts": 1, "group": 1, "max_new_tokens": 2}}
    run = baton.run(write_job(tmp_path, [reward], settings), tmp_path / "run")
    assert run.series("reward/mean") == [1] and "no progress" not in run.messages


def test_rescale_resizes_the_pool_and_changes_no_result(baton, tmp_path):
    source = """
        import os, time

        def compute_score(solution_str):
            time.sleep(0.005)
            return {"score": len(solution_str.encode()), "pid": os.getpid()}
    """
    job = write_job(tmp_path, [python_item(tmp_path, source)], {"steps": 100000}, workers=1)
    run = Run(tmp_path / "run", "")

    def pids():
        lines = (run.folder / "samples.jsonl").read_bytes().split(b"\n")[:-1]
        return [json.loads(line)["extras"]["python"]["pid"] for line in lines]

    with baton.start(*baton.run_arguments(job, run.folder, "max_workers=2")) as process:
        wait_until(lambda: (run.folder / "samples.jsonl").exists() and pids(), "a sample")
        baton.call("rescale", run.folder, "--env-workers", 4)
        wait_until(lambda: len(set(pids())) == 4, "four workers")
        baton.call("rescale", run.folder, "--env-workers", 1)
        wait_until(lambda: sum(map(is_alive, set(pids()))) == 1, "one worker")
        baton.call("stop", run.folder)
        assert process.wait(120) == 75
    assert set(run.series("env/workers")) == {1, 4} and set(run.series("env/failures")) == {0}
    plain = baton.run(job, tmp_path / "plain", f"steps={len(run.metrics)}")
    assert plain.series("weights_hash") == run.series("weights_hash")
