"""Jobs across two hosts: a pair of network namespaces that reach each other and nothing else."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import mpi
import pytest
from jobs import DEVICE, POISON, Baton, Run
from layout_jobs import STEPS, assert_same_training, layout, write_awkward_job
from live_jobs import LiveJob, send, write_live_job

pytestmark = pytest.mark.skipif(DEVICE != "cpu", reason="it runs with the tests on a CPU")

ADDRESSES = ["192.0.2.1", "192.0.2.2"]

# Stands in for ssh. Ranks that saw one host name would try to share memory.
AGENT = """#!/bin/sh
[ "$1" = {address} ] && [ ! -e "$0.down" ] || exit 255
shift
exec ip netns exec {namespace} unshare --uts sh -c "hostname second && $*"
"""


def ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True).stdout


def kill_all_in(namespace):
    for pid in ip(f"netns pids {namespace}").split():
        send(int(pid), signal.SIGKILL)


def remove_namespace(name):
    kill_all_in(name)
    ip(f"netns delete {name}")


@dataclass
class Hosts:
    namespaces: list[str]
    agent: Path

    def bytes_to_second(self):
        (link,) = json.loads(ip(f"-n {self.namespaces[1]} -json -statistics link show wire"))
        return link["stats64"]["rx"]["bytes"]

    def supervise(self, baton, job, folder, *overrides):
        settings = {"btl": "self,vader,tcp", "pml": "ob1", "plm_rsh_agent": str(self.agent)}
        environment = os.environ | {f"OMPI_MCA_{name}": value for name, value in settings.items()}
        prefix = ["ip", "netns", "exec", self.namespaces[0]]
        return LiveJob(baton, job, folder, *overrides, prefix=prefix, env=environment)

    @contextlib.contextmanager
    def second_down(self):
        mark = self.agent.with_suffix(".down")
        mark.touch()
        kill_all_in(self.namespaces[1])
        try:
            yield
        finally:
            mark.unlink()

    def run(self, baton, job, folder, *overrides):
        """Ranks 0 and 1 are on the first host, 2 and 3 on the second. Also returns the bytes sent there."""
        options = ["--host", ",".join(f"{address}:2" for address in ADDRESSES), "--bind-to", "none"]
        command = mpi.command(
            4, baton.program, *baton.run_arguments(job, folder, *overrides), options=options
        )
        environment = mpi.environment(
            OMPI_MCA_btl="self,vader,tcp",
            OMPI_MCA_oob_tcp_if_include="wire",
            OMPI_MCA_plm_rsh_agent=str(self.agent),
            **POISON,
        )
        before = self.bytes_to_second()
        done = subprocess.run(
            ["ip", "netns", "exec", self.namespaces[0], *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return Run(folder, done.stderr), self.bytes_to_second() - before


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    if os.geteuid() != 0 or not all(map(shutil.which, ["ip", "unshare", "hostname"])):
        pytest.skip("network namespaces need root, ip, unshare and hostname")
    first, second = names = [f"baton-{os.getpid()}-{index}" for index in (1, 2)]
    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip(f"netns add {name}")
                cleanup.callback(remove_namespace, name)
            ip(f"-n {first} link add wire type veth peer name wire netns {second}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this system allows no network namespaces: {error.stderr.strip()}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
            ip(f"-n {name} link set lo up")
        agent = tmp_path_factory.mktemp("hosts") / "agent"
        agent.write_text(AGENT.format(address=ADDRESSES[1], namespace=second))
        agent.chmod(0o755)
        yield Hosts(names, agent)


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_awkward_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def one_host(baton, job):
    return baton.run(job, job.parent / "one_host")


def weight_bytes(run):
    return (run.folder / "model" / "model.safetensors").stat().st_size


def test_tensor_parallel_groups_span_two_hosts(hosts, baton, job, one_host, tmp_path):
    run, sent = hosts.run(baton, job, tmp_path, *layout(2, 4))
    assert_same_training(run, one_host)
    assert sent > weight_bytes(run)


def test_weights_enter_a_host_once_for_all_its_samplers(hosts, baton, job, one_host, tmp_path):
    placement = [{"roles": ["trainer"], "ranks": [0, 1]}, {"roles": ["rollout"], "ranks": [2, 3]}]
    run, sent = hosts.run(baton, job, tmp_path, *layout(1, 2, json.dumps(placement)))
    assert_same_training(run, one_host)
    # The weights cross before the first step, and after each.
    assert sent / weight_bytes(run) == pytest.approx(STEPS + 1, abs=0.5)


def test_a_host_may_hold_only_environment_workers(hosts, baton, job, one_host, tmp_path):
    settings = [*layout(2, 1), "workers=2", "env.workers=4"]
    _, to_start = hosts.run(baton, job, tmp_path / "idle", *settings, "steps=0")
    run, sent = hosts.run(baton, job, tmp_path / "run", *settings)
    assert_same_training(run, one_host)
    assert run.series("workers") == [2] * STEPS and run.series("env/failures") == [0] * STEPS
    # Completions went there to be scored, and no weights did.
    assert to_start + 1000 < sent < weight_bytes(run) / 4


def ranks_on_second(status):
    return [rank["rank"] for rank in status["ranks"] if rank["host"] == "second"]


def test_a_job_grows_to_a_new_host_and_goes_on_without_a_lost_one(hosts, baton, tmp_path):
    first, second = ADDRESSES
    with hosts.supervise(baton, write_live_job(tmp_path), tmp_path / "run", f"hosts={first}:1") as live:
        live.running()
        assert "the hosts take only 1" in live.call("rescale", "--workers=2", status=2)[1]
        with hosts.second_down():
            assert "goes on as it was" in live.call("rescale", f"--hosts={second}:2", status=1)[1]
        assert ranks_on_second(live.running()) == []

        live.call("rescale", f"--hosts={first}:1,{second}:1", "--workers=2", "--trainer-tp=2")
        status = live.running(after=live.status()["step"] + 5)
        assert ranks_on_second(status) == [1]
        with hosts.second_down():
            status = live.running(without=status["ranks"][0]["pid"])
        assert (status["workers"], ranks_on_second(status)) == (1, [])
        assert f"the host {second} does not answer" in live.messages

        os.kill(pid := status["ranks"][0]["pid"], signal.SIGKILL)
        status = live.running(without=pid)
        assert (status["placement"]["trainer"]["tp"], ranks_on_second(status)) == (2, [1])

        live.call("rescale", f"--hosts={second}:2")
        assert ranks_on_second(live.running(after=live.status()["step"])) == [0, 1]
        live.process.terminate()
        live.end(75)
        live.assert_undisturbed()
