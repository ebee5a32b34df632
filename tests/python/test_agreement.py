"""Ranks that were given different programs, jobs or files stop before any work, and say how they differ."""

import os
import re
import shutil
import subprocess

import mpi
import pytest
from jobs import write_small_job


@pytest.fixture(scope="module")
def model(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    return baton.run(write_small_job(folder), folder / "run", "steps=0").folder / "model"


@pytest.fixture
def pair(baton, model, tmp_path):
    """Runs two ranks, the second with its own program or settings, or behind a wrapper."""
    (tmp_path / "inputs").mkdir()
    job = write_small_job(tmp_path / "inputs", steps=1, model="model")
    shutil.copytree(model, tmp_path / "inputs" / "model")
    arguments = baton.run_arguments(job, tmp_path / "run")

    def run(*overrides, program=baton.program, wrapper=(), status=2):
        second = ["-n", 1, *wrapper, program, *arguments, *overrides]
        done = mpi.run(1, baton.program, *arguments, ":", *second)
        assert done.returncode == status, done.stderr
        assert (tmp_path / "run").exists() == (status == 0)
        differences = re.findall(r"rank 1, on \S+, differs from rank 0 in (.*)", done.stderr)
        assert len(differences) == (status == 2), done.stderr
        return "".join(differences)

    return run


@pytest.fixture
def other_host(pair, tmp_path):
    """A copy of the inputs, and a wrapper under which a rank finds that copy at the same path."""
    copy = shutil.copytree(tmp_path / "inputs", tmp_path / "copy")
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh", copy, tmp_path / "inputs"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    return copy, wrapper


def test_another_setting(pair):
    assert pair("trainer.lr=0.002") == "the setting `trainer.lr`: it has 0.002, and rank 0 has 0.001"


def test_another_build(pair, baton, tmp_path):
    program = shutil.copy(baton.program, tmp_path)
    with open(program, "ab") as file:
        file.write(b"\0")
    assert pair(program=program).startswith("its build of Baton")


def change_the_end(path):
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.write_bytes(data)


def add_a_line_end(path):
    path.write_text(path.read_text() + "\n")


@pytest.mark.parametrize(
    ("name", "change", "subject"),
    [
        ("model/model.safetensors", change_the_end, "the model's model.safetensors"),
        ("model/config.json", add_a_line_end, "the model's config.json"),
        ("model/tokenizer.json", add_a_line_end, "the model's tokenizer.json"),
        ("train.jsonl", change_the_end, r"train.jsonl \(`data.train"),
    ],
)
def test_another_file(pair, other_host, name, change, subject):
    copy, wrapper = other_host
    change(copy / name)
    assert re.search(subject, pair(wrapper=wrapper))


def test_one_byte_of_a_large_file_counts(pair, other_host, tmp_path):
    copy, wrapper = other_host
    for folder, byte in [(tmp_path / "inputs", b"a"), (copy, b"b")]:
        with open(folder / "train.jsonl", "r+b") as file:
            file.truncate(64 << 20)
            file.seek(100_000)
            file.write(byte)
    assert "train.jsonl" in pair(wrapper=wrapper)


def test_other_threads_and_a_host_without_the_data_are_fine(pair, other_host):
    copy, wrapper = other_host
    os.remove(copy / "train.jsonl")
    pair("threads=2", wrapper=wrapper, status=0)
