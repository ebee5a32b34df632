"""launch/slurm.sbatch under a real Slurm, on two nodes. It is slow, so it runs only on request."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest
from jobs import ROOT, steps_logged
from live_jobs import ENDLESS, LiveJob, wait_until, write_live_job
from two_hosts import ADDRESSES, two_hosts

pytestmark = pytest.mark.skipif(
    not (os.environ.get("BATON_TEST_SLURM") and all(map(shutil.which, ["slurmctld", "slurmd", "sbatch"]))),
    reason="it needs BATON_TEST_SLURM=1, and the packages slurmctld, slurmd and slurm-client",
)

NODES = ["first", "second"]

# Nothing but these two nodes can reach the daemons, so they need no keys.
CONFIGURATION = """
ClusterName=test
SlurmctldHost={nodes[0]}({addresses[0]})
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SchedulerParameters=sched_interval=2
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
NodeName={nodes[0]} NodeAddr={addresses[0]}
NodeName={nodes[1]} NodeAddr={addresses[1]}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=all Nodes=ALL Default=YES
PartitionName=graceful Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


@dataclass
class Slurm:
    namespaces: list[str]
    environment: dict[str, str]

    def on_node(self, node, *command):
        named = ["unshare", "--uts", "sh", "-c", f'hostname {NODES[node]} && exec "$@"', "-"]
        return ["ip", "netns", "exec", self.namespaces[node], *named, *map(str, command)]

    def call(self, *command):
        return subprocess.check_output(self.on_node(0, *command), env=self.environment, text=True).strip()

    @contextlib.contextmanager
    def daemon(self, node, name):
        with subprocess.Popen(self.on_node(node, name, "-D"), env=self.environment) as process:
            try:
                yield
            finally:
                process.kill()


@pytest.fixture
def slurm(baton, tmp_path):
    configuration = tmp_path / "slurm.conf"
    configuration.write_text(CONFIGURATION.format(nodes=NODES, addresses=ADDRESSES, folder=tmp_path))
    # Nothing here uses control groups, but slurmd would look for their version.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    variables = {"SLURM_CONF": str(configuration), "BATON": str(baton.program)}
    variables |= {"OMPI_MCA_btl": "self,vader,tcp", "OMPI_MCA_pml": "ob1"}
    with two_hosts(tmp_path) as hosts:
        slurm = Slurm(hosts.namespaces, os.environ | variables)
        with slurm.daemon(0, "slurmctld"), slurm.daemon(0, "slurmd"), slurm.daemon(1, "slurmd"):
            yield slurm


def test_a_job_saves_before_its_time_is_up_and_is_requeued_until_it_is_stopped(baton, slurm, tmp_path):
    live = LiveJob(baton, write_live_job(tmp_path), tmp_path / "run")
    options = ["--nodes=2", "--time=5", "--signal=B:USR1@220", f"--output={live.log}", "--parsable"]
    arguments = baton.run_arguments(live.job, live.folder, ENDLESS, "checkpoint.every=0")[1:]
    number = slurm.call("sbatch", *options, ROOT / "launch/slurm.sbatch", *arguments)

    def ranks():
        return live.status()["ranks"] if (live.folder / "job.yaml").exists() else []

    def record():
        return slurm.call("scontrol", "show", "job", number)

    assert [rank["host"] for rank in wait_until(ranks, "the first slot", pause=1)] == NODES
    wait_until(lambda: "Restarts=1" in record(), "the warning", pause=1)
    saved = live.status()["checkpoint"]
    assert f"stopped after step {saved} (signal)" in live.messages
    wait_until(lambda: ranks() and live.status()["step"] > saved, "the second slot", pause=1)
    live.call("stop")
    wait_until(lambda: "ExitCode=75:0" in record(), "the job's end", pause=1)
    assert "Restarts=1" in record()
    live.assert_undisturbed()


@pytest.mark.parametrize(
    ("partition", "nodes"),
    [("graceful", 2), ("graceful", 1), ("all", 1), ("all", 2)],
)
def test_a_job_that_is_pre_empted_saves(baton, slurm, tmp_path, partition, nodes):
    live = LiveJob(baton, write_live_job(tmp_path), tmp_path / "run")
    options = [f"--nodes={nodes}", f"--partition={partition}", f"--output={live.log}", "--parsable"]
    arguments = baton.run_arguments(live.job, live.folder, ENDLESS, "checkpoint.every=0")[1:]
    number = slurm.call("sbatch", *options, ROOT / "launch/slurm.sbatch", *arguments)
    wait_until(lambda: steps_logged(live.folder), "a step", pause=1)
    slurm.call("sbatch", "--partition=urgent", "--nodes=2", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: not slurm.call("squeue", "--noheader", f"--jobs={number}"), "the job's end", pause=1)
    assert live.status()["checkpoint"] == steps_logged(live.folder), live.messages[-2000:]
