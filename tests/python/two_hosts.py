"""Two hosts on one machine: a pair of network namespaces that reach each other and nothing else."""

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
from jobs import DEVICE, POISON, ROOT, Run
from live_jobs import LiveJob, send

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

    def settings(self):
        """Open MPI 4 and 5 each have a name for the agent."""
        agents = dict.fromkeys(["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"], str(self.agent))
        return {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_pml": "ob1"} | agents

    def supervise(self, baton, job, folder, *overrides):
        environment = os.environ | self.settings()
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
        script, hosts = ROOT / "launch/mpirun-hosts", ",".join(f"{address}:2" for address in ADDRESSES)
        command = [script, hosts, *baton.run_arguments(job, folder, *overrides)[1:]]
        environment = mpi.environment(
            OMPI_MCA_oob_tcp_if_include="wire", BATON=str(baton.program), **self.settings(), **POISON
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


@contextlib.contextmanager
def two_hosts(folder):
    if DEVICE != "cpu":
        pytest.skip("it runs with the tests on a CPU")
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
        agent = folder / "agent"
        agent.write_text(AGENT.format(address=ADDRESSES[1], namespace=second))
        agent.chmod(0o755)
        yield Hosts(names, agent)
