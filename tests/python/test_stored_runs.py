"""Runs that version 0.1.0 stored open in every later one.

tests/reshard/format-2 has three jobs, their inputs, and the folders that they left after two steps on a CPU.
The paths in those were made relative. The values below are that version's too.
"""

import hashlib
import json
import shutil
import sys

import pytest
from jobs import ROOT, Baton, Run

# The weights_hash of steps 1 and 2.
HASHES = {
    "lora": ["39cc09591c82eeb1", "5e464d4fba7bfd96"],
    "critic": ["eda141a0a8edbc84", "aa0cea0f43dc678c"],
    "moments": ["1d4de4e2661f1e5a", "a4dd749974b418f6"],
}
# Steps 3 and 4 of an unbroken run. Later versions round otherwise, but step 4 shows any state that was lost.
LATER = {
    "lora": {"grad_norm": [0.141329519, 0.0952106755], "entropy": [2.54671839, 2.55327525]},
    "critic": {
        "grad_norm": [1.22661691, 1.23150965],
        "entropy": [2.58369324, 2.56774503],
        "critic/grad_norm": [0.919966022, 1.05124269],
    },
    "moments": {"grad_norm": [0.688788945, 0.603168305], "entropy": [2.47971678, 2.47807738]},
}
# The start of the SHA-256 of the weights that `baton export` wrote.
EXPORTS = {
    "lora": "31fb3c1f7421ed76",
    "lora --format merged --dtype bf16": "e533d09a3fac7e56",
    "lora --format merged --dtype fp32": "63a392ff1923119c",
    "critic --dtype bf16": "b54f25e9eb77cc93",
    "critic --dtype fp32": "eff4a88b97044b21",
    "moments": "0b9e158cb43b34fa",
}


@pytest.fixture
def baton(build):
    return Baton(build, "cpu")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_PYTHON", sys.executable)
    return shutil.copytree(ROOT / "tests" / "reshard" / "format-2", tmp_path / "stored")


@pytest.mark.parametrize("job", ["{}/job.yaml", "{}.yaml"])
@pytest.mark.parametrize("name", HASHES)
def test_a_stored_run_goes_on_as_if_unbroken(baton, stored, name, job):
    _, messages = baton.call("run", stored / job.format(name), "steps=4", "device=cpu", "threads=1")
    assert "after step 2" in messages
    assert all("has been removed" in line for line in messages.splitlines() if "warning" in line), messages
    run = Run(stored / name, messages)
    assert run.series("weights_hash")[:2] == HASHES[name]
    for metric, values in LATER[name].items():
        assert run.series(metric)[2:] == pytest.approx(values, rel=1e-5), metric


@pytest.mark.parametrize("arguments", EXPORTS)
def test_a_stored_run_gives_the_same_export(baton, stored, tmp_path, arguments):
    name, *options = arguments.split()
    baton.call("export", stored / name, "--to", tmp_path / "export", *options)
    (weights,) = (tmp_path / "export").glob("*.safetensors")
    assert hashlib.sha256(weights.read_bytes()).hexdigest()[:16] == EXPORTS[arguments]


@pytest.mark.parametrize("name", HASHES)
def test_a_stored_run_can_be_looked_at(baton, stored, tmp_path, name):
    assert json.loads(baton.call("status", stored / name, "--json")[0])["step"] == 2
    lines = baton.call("metrics", stored / name, "--format", "jsonl")[0].splitlines()
    assert [json.loads(line)["weights_hash"] for line in lines] == HASHES[name]
    baton.call("report", stored / name, "--to", tmp_path / "report.html")
    assert "reward/mean" in (tmp_path / "report.html").read_text()
