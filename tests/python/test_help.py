"""Help, shell completion, the JSON Schema and `baton doctor`."""

import json
import os
import re
import shutil
import subprocess

import jsonschema
import pytest
import yaml
from jobs import ROOT, write_json, write_small_job


def command_names(baton):
    return re.findall(r"^baton (\S+)", baton.call("--help")[0], re.MULTILINE)


def test_every_command_has_help_with_an_example_and_is_in_the_manual(baton):
    names = command_names(baton)
    assert {"run", "status", "rescale", "export", "doctor"} < set(names)
    for name in names:
        text = baton.call(name, "--help")[0]
        assert re.search(rf"Example: .*baton {name}\b", text)
        assert text == baton.call("help", name)[0] == baton.call(name, "x", "-h")[0]
        assert any(f"baton {name}" in page.read_text() for page in (ROOT / "docs").glob("*.md"))


def test_version(baton):
    assert re.fullmatch(r"baton \d+\.\d+\.\d+\n", baton.call("--version")[0])


# What is typed, and what is offered. With nothing, the shell offers files.
COMPLETIONS = {
    "res": ["rescale"],
    "help ex": ["export"],
    "rescale runs/a --w": ["--workers"],
    "score a b --device c": ["cpu", "cuda"],
    "completion ": ["bash", "zsh", "fish"],
    "run job.yaml rollout.max_n": ["rollout.max_new_tokens="],
    "run job.yaml numerics=": ["numerics=exact", "numerics=fast"],
    "run job.yaml steps=3 trainer.tp=": ["trainer.tp=auto"],
    "run ": [],
    "export runs/a --to ": [],
}


@pytest.mark.parametrize("typed", COMPLETIONS)
def test_bash_completes(baton, typed):
    script = 'source <("$0" completion bash); _baton "$0"; printf "%s\\n" "${COMPREPLY[@]}"'
    line = f"baton {typed}"
    cursor = {"COMP_LINE": f"{line} later words", "COMP_POINT": str(len(line))}
    offered = subprocess.check_output(["bash", "-c", script, baton.program], env=cursor, text=True)
    is_value = "=" in typed.split(" ")[-1]  # bash begins a new word there
    assert offered.split() == [word.split("=")[1] if is_value else word for word in COMPLETIONS[typed]]


@pytest.fixture(scope="module")
def validator(baton):
    schema = json.loads(baton.call("settings", "--schema")[0])
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def read_job(path):
    """PyYAML, unlike editors, takes 1e-6 for text."""
    return yaml.safe_load(re.sub(r"(?<![\d.])(\d+)(e-\d+)", r"\1.0\2", path.read_text()))


def test_the_schema_takes_every_job_of_the_project_and_one_with_its_defaults(baton, validator, tmp_path):
    run = baton.run(write_small_job(tmp_path, steps=0), tmp_path / "run")
    jobs = [path for top in ("configs", "examples") for path in (ROOT / top).rglob("*.yaml")]
    for path in [run.folder / "job.yaml", *(path for path in jobs if path.parent.name != "clusters")]:
        validator.validate(read_job(path))


@pytest.mark.parametrize(
    "mistake",
    [
        {"stepz": 3},
        {"steps": -1},
        {"steps": 1.5},
        {"rollout": {"top_p": 0}},
        {"rollout": {"tp": "all"}},
        {"trainer": {"learning_rate": 1}},
        {"numerics": "quick"},
        {"task": "juggle"},
        {"env": {"rewards": ["mathematics"]}},
        {"env": {"rewards": [{"type": "math", "pattern": "x"}]}},
        {"env": {"rewards": [{"type": "http"}]}},
        {"placement": [{"roles": ["cook"], "ranks": [0]}]},
    ],
    ids=json.dumps,
)
def test_the_schema_refuses_what_baton_refuses(baton, validator, tmp_path, mistake):
    job = json.loads(write_small_job(tmp_path).read_text())
    assert validator.is_valid(job)
    assert not validator.is_valid(job | mistake)
    baton.call("run", write_json(tmp_path / "job.yaml", job | mistake), f"output={tmp_path}/run", status=2)


def doctor(baton, **environment):
    """Returns the exit status, and each check's text."""
    done = subprocess.run(
        [baton.program, "doctor"], env=os.environ | environment, capture_output=True, text=True, check=False
    )
    findings = re.findall(r"^(\w+) +(.*(?:\n .*)*)", done.stdout, re.MULTILINE)
    return done.returncode, dict(findings)


def test_the_doctor_passes_a_working_host_and_leaves_nothing(baton, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("t")  # short enough for a socket's path
    status, findings = doctor(baton, TMPDIR=str(scratch), BATON_CACHE=str(tmp_path_factory.mktemp("cache")))
    assert list(findings) == ["MPI", "Binding", "GPUs", "NCCL", "Sandbox", "Python", "Links"]
    assert status == 0
    assert re.match(r"ok .*Open MPI.* ran a job on 2 ranks", findings["MPI"])
    assert findings["NCCL"].startswith("ok") or baton.device == "cpu"
    assert re.search(r"(?s)^ok .*link: {gb_per_second: [\d.]+,", findings["Links"])
    assert list(scratch.iterdir()) == []


def test_the_doctor_says_how_to_mend_a_bare_host(baton, tmp_path):
    status, findings = doctor(baton, PATH=str(tmp_path), BATON_PYTHON="/no/python", OMP_PROC_BIND="true")
    assert status == 1
    for name, remedy in [
        ("MPI", "openmpi-bin"),
        ("Binding", "unset OMP_PROC_BIND"),
        ("Python", "BATON_PYTHON"),
    ]:
        assert remedy in findings[name].split("To mend it:")[1]
    assert findings["Sandbox"].startswith("limited")


def test_the_doctor_shows_why_a_launcher_fails(baton, tmp_path):
    launcher = tmp_path / "mpirun"
    launcher.write_text(
        f'#!{shutil.which("sh")}\n[ "$1" = --version ] || {{ echo no such option >&2; exit 1; }}\n'
    )
    launcher.chmod(0o755)
    status, findings = doctor(baton, PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert status == 1
    assert re.search(r"(?s)BROKEN.*no such option.*uses Open MPI", findings["MPI"])
