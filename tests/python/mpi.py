"""Runs a program under mpirun as a user's own launcher would, on this host alone.

Ranks talk through shared memory. Open MPI 4 keeps its own sockets on loopback; 5 refuses to.
"""

import os
import subprocess

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",
    "HWLOC_COMPONENTS": "-gl,-opencl",
}


def command(ranks, *program, options=()):
    """The command line, which needs `environment()`."""
    return ["mpirun", "-n", str(ranks), "--oversubscribe", *options, *map(str, program)]


def environment(**extra):
    return {**os.environ, **SETTINGS, **extra}


def run(ranks, *program, options=(), env=None, cwd=None, timeout=300):
    """Returns the finished process with its output as text. `env` adds variables."""
    with subprocess.Popen(
        command(ranks, *program, options=options),
        env=environment(**(env or {})),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.terminate()  # unlike a kill, this lets mpirun end its ranks
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
