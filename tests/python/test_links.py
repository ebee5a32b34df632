"""`baton doctor` measures the links, and the planner uses what it found."""

import json
import os
import subprocess

import pytest
import yaml
from jobs import DEVICE, write_json, write_small_job
from two_hosts import ADDRESSES, two_hosts


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BATON_CACHE", str(tmp_path / "cache"))


def wires_in(output):
    return yaml.safe_load("\n".join(line for line in output.splitlines() if "gb_per_second" in line))


def planned_device(baton, folder, *options):
    return json.loads(baton.call("plan", write_small_job(folder), "workers=2", "--json", *options)[0])[
        "devices"
    ][0]


def assert_uses(planned, printed):
    assert planned["gb_per_second"] == pytest.approx(printed["gb_per_second"], rel=0.01)
    assert planned["microseconds"] == pytest.approx(printed["microseconds"], abs=1.01)


def test_a_plan_uses_the_link_that_was_measured(baton, tmp_path):
    output = baton.call("doctor", "--links")[0]
    wires = wires_in(output)
    assert list(wires) == ["link"] and "network: not measured" in output
    device = planned_device(baton, tmp_path)
    if "not kept" in output:
        assert not device["link"]["measured"]
    elif ("CPUs" in output) == (DEVICE == "cpu"):
        assert device["link"]["measured"] and not device["network"]["measured"]
        assert_uses(device["link"], wires["link"])
    cluster = write_json(tmp_path / "cluster.yaml", {"hosts": [{"device": "h100", "devices": 2} | wires]})
    assert_uses(planned_device(baton, tmp_path, "device=cuda", "--cluster", cluster)["link"], wires["link"])


def test_the_network_is_measured_between_hosts_and_outlasts_a_check_of_one(baton, tmp_path):
    with two_hosts(tmp_path) as hosts:
        command = [baton.program, "doctor", "--links", "--hosts", ",".join(f"{at}:1" for at in ADDRESSES)]
        inside = ["ip", "netns", "exec", hosts.namespaces[0]]
        output = subprocess.check_output([*inside, *command], env=os.environ | hosts.settings(), text=True)
        assert hosts.bytes_to_second() > 1e6
    assert list(wires_in(output)) == ["network"]
    baton.call("doctor", "--links")
    device = planned_device(baton, tmp_path)
    assert device["link"]["measured"] and device["network"]["measured"]
    assert_uses(device["network"], wires_in(output)["network"])


def test_a_bad_list_of_hosts_is_refused_before_any_check(baton):
    output, message = baton.call("doctor", "--hosts", "node1:many", status=2)
    assert output == "" and "the ranks of the host node1" in message
