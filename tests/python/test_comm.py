"""Links, groups and the launcher, over real MPI. With BATON_TEST_DEVICE=cuda the groups use NCCL."""

import os
import pty
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mpi
import pytest

CORES = len(os.sched_getaffinity(0))


@pytest.fixture
def world(build):
    return build / "tests" / "tool_world"


@pytest.fixture
def group(build):
    return build / "tests" / "tool_group"


def assert_passed(result, ranks):
    assert result.returncode == 0, result.stderr
    assert sorted(re.findall(r"rank (\d+) passed", result.stdout)) == [str(rank) for rank in range(ranks)]


def available_gib():
    return int(re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[1]) / 2**20


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_group_keeps_the_contract(group, ranks):
    assert_passed(mpi.run(ranks, group, "contract"), ranks)


def test_subgroup_needs_only_its_members_and_keeps_to_itself(group):
    assert_passed(mpi.run(3, group, "subgroups"), 3)


def test_transfer_may_exceed_two_gib(group):
    if available_gib() < 6:
        pytest.skip("needs 6 GiB of free memory")
    assert_passed(mpi.run(2, group, "long"), 2)


def test_replays_repeat_their_exchanges_and_are_counted(group):
    assert_passed(mpi.run(3, group, "replay"), 3)


@pytest.mark.parametrize(("case", "peer"), [("stall", 2), ("stall-in-replay", 1)])
def test_silent_peer_is_named_after_the_time_limit(group, case, peer):
    result = mpi.run(peer + 1, group, case)
    assert result.returncode == 1
    assert re.search(rf"rank 0, in .*: waited [\d.]+ s .* rank {peer}\n", result.stderr), result.stderr


@pytest.mark.skipif(os.environ.get("BATON_TEST_DEVICE") != "cuda", reason="needs NCCL")
def test_an_error_of_nccl_does_not_wait_for_the_time_limit(group):
    result = mpi.run(2, group, "desert")
    assert result.returncode == 1 and re.search(r"rank 0, in .*: NCCL", result.stderr), result.stderr
    assert "waited" not in result.stderr


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("case", ["order", "deadline", "receivers", "farewell", "collectives"])
def test_world(world, case, ranks):
    assert_passed(mpi.run(ranks, world, case), ranks)


def test_default_binding_is_undone(world):
    assert f"cores={CORES} " in mpi.run(1, world, "describe").stdout


def test_binding_that_the_user_chose_stays(world):
    assert "cores=1 share=1 " in mpi.run(1, world, "describe", options=["--bind-to", "hwthread"]).stdout


def test_ranks_keep_within_the_mask_of_mpirun(world):
    core = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", core, *mpi.command(2, world, "describe")]
    output = subprocess.check_output(command, env=mpi.environment(), stdin=subprocess.DEVNULL, text=True)
    assert output.count("cores=1 share=1 ") == 2


def launch(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": "typed", **options}
    return subprocess.run(list(map(str, command)), text=True, timeout=120, **options)


def messages(result):
    """Standard error, less the notice of a non-zero status that Open MPI 5 cannot be made to omit."""
    return re.sub(r"-+\nprterun detected .*?\n-+\n", "", result.stderr, flags=re.DOTALL)


def test_launcher_passes_arguments_on_and_nothing_else(world):
    ranks = 3
    result = launch(world, "describe", ranks, "a b", "key=[1, 2]", "-n")
    assert_passed(result, ranks)
    line = rf"cores={CORES} share=\d+ terminal=0 stdin=0 \[a b\] \[key=\[1, 2\]\] \[-n\]\n"
    assert len(re.findall(line, result.stdout)) == ranks
    assert result.stderr == ""


def test_launcher_tells_ranks_of_a_terminal(world):
    ours, theirs = pty.openpty()
    with os.fdopen(ours), os.fdopen(theirs):
        assert "terminal=1" in launch(world, "describe", 1, stderr=theirs).stdout


@pytest.mark.parametrize("status", [1, 2, 75])
def test_launcher_passes_the_status_on_quietly(world, status):
    result = launch(world, "leave", 2, status)
    assert (result.returncode, messages(result)) == (status, "")


def test_fatal_error_on_one_rank_ends_the_job_with_one_message(world):
    result = launch(world, "fail", 3)
    assert (result.returncode, messages(result)) == (1, "baton: rank 2, in start-up: out of luck\n")


def test_launcher_says_when_mpirun_is_missing(world, tmp_path):
    result = launch(world, "describe", 1, env={"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert "cannot start mpirun" in result.stderr


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@contextmanager
def lingering(world):
    """A launcher, its two ranks, and a detached child of each."""
    pipe = subprocess.PIPE
    with subprocess.Popen([world, "linger", "2"], stdout=pipe, stderr=pipe, text=True) as launcher:
        ranks, children = zip(*(map(int, launcher.stdout.readline().split()) for _ in range(2)), strict=True)
        try:
            yield launcher, ranks, children
        finally:
            for pid in filter(is_running, ranks + children):
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_nothing_outlives_an_interrupted_launcher(world, number):
    with lingering(world) as (launcher, ranks, children):
        launcher.send_signal(number)
        assert launcher.wait(60) == 128 + number
        assert not any(map(is_running, ranks + children))


def test_killed_rank_is_reported(world):
    with lingering(world) as (launcher, ranks, children):
        os.kill(ranks[0], signal.SIGKILL)
        assert launcher.wait(60) == 128 + signal.SIGKILL
        assert "a rank was ended by signal 9" in launcher.stderr.read()
        assert not any(map(is_running, ranks + children))


def test_ranks_end_with_a_killed_launcher(world):
    with lingering(world) as (launcher, ranks, _):
        launcher.kill()
        deadline = time.monotonic() + 30
        while any(map(is_running, ranks)):
            assert time.monotonic() < deadline
            time.sleep(0.05)
