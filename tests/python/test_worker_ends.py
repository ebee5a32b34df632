"""Workers end cleanly, and one that is paused or killed from outside changes no result."""

import gzip
import os
import signal

import pytest
from jobs import Run
from live_jobs import is_alive, wait_until
from test_python_tools import ANYTHING, contents, turn
from user_code import outcomes, python_item, run_reward, score, write_job

LOGGING = """
    import atexit, gzip, os, time

    HERE = os.path.dirname(__file__)
    log = open(f"{HERE}/{os.getpid()}.log", "w")
    packed = gzip.open(f"{HERE}/{os.getpid()}.gz", "wt")
    atexit.register(lambda: print("exit", file=log))

    def compute_score(solution_str):
        print("call", file=log)
        packed.write(".")
        time.sleep(0.005)
        return 1
"""


def calls_logged(folder, pid):
    *calls, last = (folder / f"{pid}.log").read_text().split()
    assert last == "exit" and len(gzip.decompress((folder / f"{pid}.gz").read_bytes())) == len(calls)
    return len(calls)


def workers_of(folder):
    return {int(file.stem) for file in folder.glob("*.gz")}


def test_a_rewards_files_are_whole_when_the_job_is_done(baton, tmp_path):
    run = baton.run(write_job(tmp_path, [python_item(tmp_path, LOGGING)], workers=2), tmp_path / "run")
    assert sum(calls_logged(tmp_path, pid) for pid in workers_of(tmp_path)) == len(run.samples)


def test_a_rewards_files_are_whole_when_the_pool_shrinks_or_the_job_stops(baton, tmp_path):
    job = write_job(tmp_path, [python_item(tmp_path, LOGGING)], {"steps": 100000}, workers=2)
    run = Run(tmp_path / "run", "")
    with baton.start(*baton.run_arguments(job, run.folder)) as process:
        wait_until(lambda: (run.folder / "metrics.jsonl").exists() and run.metrics, "a step")
        baton.call("rescale", run.folder, "--env-workers", 1)
        wait_until(lambda: sum(map(is_alive, workers_of(tmp_path))) == 1, "one worker")
        assert [calls_logged(tmp_path, pid) > 0 for pid in workers_of(tmp_path) if not is_alive(pid)] == [
            True
        ]
        baton.call("stop", run.folder)
        assert process.wait(120) == 75
    assert sum(calls_logged(tmp_path, pid) for pid in workers_of(tmp_path)) >= len(run.samples)


def test_a_rewards_files_are_whole_when_the_job_fails(baton, tmp_path):
    reward = python_item(
        tmp_path, LOGGING.replace("return 1", "return 1 / 0") + "\n    atexit.register(time.sleep, 0.3)"
    )
    baton.run(write_job(tmp_path, [reward], workers=1), tmp_path / "run", status=1)
    (pid,) = workers_of(tmp_path)
    assert not is_alive(pid) and calls_logged(tmp_path, pid) >= 12


def test_a_worker_that_will_not_end_is_killed_with_its_files_flushed(baton, tmp_path):
    source = (
        LOGGING
        + """
    import threading
    threading.Thread(target=time.sleep, args=[600]).start()
    atexit.register(time.sleep, 600)
    """
    )
    _, messages = run_reward(baton, tmp_path, [python_item(tmp_path, source)], ["a"], timeout=1)
    (pid,) = workers_of(tmp_path)
    assert "did not end in time" in messages and not is_alive(pid)
    assert (tmp_path / f"{pid}.log").read_text() == "call\n"


def test_a_daemon_without_variables_ends_with_the_pool(baton, tmp_path):
    source = """
        import subprocess

        def compute_score(solution_str):
            quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
            return subprocess.Popen(["/bin/sleep", "60"], env={}, start_new_session=True, **quiet).pid
    """
    (pid,) = outcomes(score(baton, tmp_path, [python_item(tmp_path, source)], ["a"]))
    assert not is_alive(int(pid))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_each_environment_is_closed_once_and_close_is_no_tool(baton, tmp_path, kind):
    """The worker ends while the room whose reset failed is closing, or just before."""
    pause = "time.sleep(0.1)" if kind == "def" else "await asyncio.sleep(0.3 * (not self.size))"
    source = f"""
        import asyncio, os, time

        class Room:
            def __init__(self): print("made", id(self)); rooms.append(self)
            def reset(self, size, **row): self.size = size; 1 / size
            {kind} close(self): {pause}; os.write(1, b"closed %d\\n" % id(self)); raise OSError("stuck")

        rooms = []
    """
    tools = [python_item(tmp_path, source, type="environment", **{"class": "Room"})]
    rows = [{"prompt": "p", "size": size, "completion": [turn(("close", {}))]} for size in (1, 0, 2)]
    lines, messages = run_reward(baton, tmp_path, [ANYTHING], rows, tools=tools, workers=1)
    assert contents(lines[0])[1] == "{'error': 'Tool close not found.'}"
    made, closed = (
        sorted(line.split()[1] for line in messages.splitlines() if line.startswith(word))
        for word in ("made", "closed")
    )
    assert made == closed and messages.count("OSError: stuck") == len(made) > 0


# Each file in `faults` names a moment and a signal, which the worker that takes it sends to itself.
TROUBLED = """
    import os, subprocess, time

    FAULTS = os.path.join(os.path.dirname(__file__), "faults")

    def suffer(moment):
        for name in sorted(os.listdir(FAULTS))[:1]:
            if name.split()[1] == moment:
                os.remove(os.path.join(FAULTS, name))
                if name.endswith("briefly"):
                    subprocess.Popen(f"sleep 2.5; kill -CONT {os.getpid()}", shell=True)
                os.kill(os.getpid(), int(name.split()[2]))
                time.sleep(0.1)

    suffer("start")

    def compute_score(solution_str):
        suffer("call")
        return len(solution_str.encode()) % 3 + 1
"""


def plan_faults(folder, *faults):
    (folder / "faults").mkdir(exist_ok=True)
    for at, fault in enumerate(faults):
        (folder / "faults" / f"{at} {fault}").touch()


def test_pauses_and_kills_change_no_weight(baton, tmp_path):
    job = write_job(tmp_path, [python_item(tmp_path, TROUBLED)], {"steps": 2}, workers=1, timeout=2)
    plan_faults(tmp_path)
    plain = baton.run(job, tmp_path / "plain")
    stop, kill = int(signal.SIGSTOP), int(signal.SIGKILL)
    plan_faults(tmp_path, f"call {stop} briefly", f"call {stop}", *[f"start {kill}"] * 4, f"call {kill}")
    run = baton.run(job, tmp_path / "run")
    assert not os.listdir(tmp_path / "faults") and run.series("env/failures") == [0, 0]
    assert run.series("weights_hash") == plain.series("weights_hash") and plain.series("grad_norm")[0] > 0


def test_a_call_that_always_kills_its_worker_fails_in_the_end(baton, tmp_path):
    plan_faults(tmp_path, *[f"call {int(signal.SIGKILL)}"] * 5)
    got = outcomes(score(baton, tmp_path, [python_item(tmp_path, TROUBLED)], ["a"], workers=1))
    assert got == ["the Python worker died: Killed"]
