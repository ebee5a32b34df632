"""An installed Baton finds its own parts, far from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from jobs import DEVICE, read_rows

REWARD = "def compute_score(data_source, solution_str, ground_truth, extra_info=None):\n    return 0.25\n"


def train_with(prefix, folder):
    (folder / "reward.py").write_text(REWARD)
    job = prefix / "share/baton/configs/quickstart.yaml"
    settings = ["steps=2", "workers=2", f"device={DEVICE}", "env.rewards=[{type: python, path: reward.py}]"]
    environment = os.environ | {"BATON_PYTHON": sys.executable}
    subprocess.run([prefix / "bin/baton", "run", job, *settings], cwd=folder, env=environment, check=True)
    assert [step["reward/mean"] for step in read_rows(folder / "runs/quickstart/metrics.jsonl")] == [0.25] * 2
    assert (folder / "runs/quickstart/model/model.safetensors").is_file()


def try_the_examples(prefix, folder):
    examples = prefix / "share/baton/examples"
    compiler = ["cc", "-shared", "-fPIC", "-I", prefix / "include"]
    subprocess.run([*compiler, "-o", folder / "plugin.so", examples / "plugin.c", "-ljansson"], check=True)
    rewards = [
        {"type": "python", "name": "right", "path": str(examples / "verl_reward.py")},
        {"type": "plugin", "name": "short", "path": "plugin.so", "options": {"max_words": 50}},
    ]
    command = [prefix / "bin/baton", "reward", examples / "rewards.yaml", examples / "rows.jsonl"]
    settings = [f"python={sys.executable}", f"env.rewards={json.dumps(rewards)}"]
    lines = subprocess.check_output([*command, *settings], cwd=folder).splitlines()
    assert json.loads(lines[0])["rewards"] == {"right": 1, "short": 1}


def test_cmake_installs_it(build, tmp_path):
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path / "prefix"], check=True)
    for name in [
        "include/baton/plugin.h",
        "share/baton/job.schema.json",
        "share/bash-completion/completions/baton",
    ]:
        assert (tmp_path / "prefix" / name).stat().st_size > 0
    train_with(tmp_path / "prefix", tmp_path)
    try_the_examples(tmp_path / "prefix", tmp_path)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")
def test_the_debian_package_names_its_needs_and_trains(build, tmp_path):
    subprocess.run(["cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path], check=True)
    (package,) = tmp_path.glob("baton_*.deb")
    needs = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert all(name in needs for name in ["openmpi-bin", "libyaml", "libjansson", "libcurl"])
    assert not any(name in needs for name in ["cublas", "nccl", "python"])
    subprocess.run(["dpkg-deb", "--extract", package, tmp_path / "root"], check=True)
    train_with(tmp_path / "root/usr", tmp_path)
