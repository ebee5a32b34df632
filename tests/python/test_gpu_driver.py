"""`device: auto` on a host whose GPUs cannot be used, and the GPUs that the CUDA module has code for."""

import os
import shutil
import subprocess

import pytest
from jobs import write_small_job


@pytest.fixture
def module(build):
    if not (build / "libbaton_cuda.so").exists():
        pytest.skip("this build has no CUDA module")
    return build / "libbaton_cuda.so"


def run_with_driver(program, build, folder, driver, *overrides):
    (folder / "driver").mkdir()
    (folder / "driver/libcuda.so.1").symlink_to(build / "tests/libmock_cuda.so")
    job = write_small_job(folder, steps=1)
    variables = [
        f"LD_LIBRARY_PATH={folder / 'driver'}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        f"MOCK_CUDA={driver}",
    ]
    command = ["env", *variables, program, "run", job, f"output={folder / 'run'}", *overrides]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        ("11080 0 1", "driver is too old: it runs CUDA 11.8"),
        ("13000 803 0", "driver does not start (CUDA error 803)"),
    ],
)
def test_a_driver_that_cannot_serve_is_an_error(build, module, tmp_path, driver, cause):
    done = run_with_driver(build / "baton", build, tmp_path, driver)
    assert done.returncode == 2 and cause in done.stderr and "`device: cpu`" in done.stderr, done.stderr
    assert not (tmp_path / "run/metrics.jsonl").exists()


@pytest.mark.parametrize(
    ("driver", "overrides"), [("13000 100 0", []), ("0 34 0", []), ("11080 0 1", ["device=cpu"])]
)
def test_a_job_that_needs_no_gpu_runs_whatever_the_driver(build, tmp_path, driver, overrides):
    done = run_with_driver(build / "baton", build, tmp_path, driver, *overrides)
    assert done.returncode == 0 and "CPU (" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("module_text", "status", "words"), [("", 2, "cannot load the CUDA module"), (None, 0, "no CUDA module")]
)
def test_a_gpu_that_the_build_cannot_reach_is_named(build, tmp_path, module_text, status, words):
    (tmp_path / "bin").mkdir()
    program = shutil.copy(build / "baton", tmp_path / "bin")
    if module_text is not None:
        (tmp_path / "bin/libbaton_cuda.so").write_text(module_text)
    done = run_with_driver(program, build, tmp_path, "13000 0 1")
    assert done.returncode == status and words in done.stderr, done.stderr


def test_the_module_has_machine_code_for_each_generation(module):
    if not shutil.which("cuobjdump"):
        pytest.skip("needs cuobjdump")
    listed = subprocess.run(
        ["cuobjdump", "--list-elf", module], capture_output=True, text=True, check=True
    ).stdout
    known = subprocess.run(
        ["nvcc", "--list-gpu-code"], capture_output=True, text=True, check=True
    ).stdout.split()
    for code in ["sm_80", "sm_90a", *({"sm_100", "sm_120"} & set(known))]:
        assert f".{code}.cubin" in listed
