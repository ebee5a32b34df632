"""Fixtures for the tests that run Baton's programs and compare them with other people's."""

import os
from pathlib import Path

import pytest
from jobs import Baton

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build():
    """The build folder under test."""
    return Path(os.environ.get("BATON_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def baton(build):
    return Baton(build)


@pytest.fixture(scope="session")
def public_data():
    """Published configs, tokenizers, templates and data sets, which the project does not ship."""
    folder = Path(os.environ.get("BATON_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public test data: set BATON_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    from algorithm_jobs import Workshop  # here, since it brings in PyTorch

    return Workshop(tmp_path_factory.mktemp("workshop"))


# The slowest tests, of kinds that quicker ones cover too. Each is the start of an id.
LONG_ON_A_CPU = (
    "test_run.py::test_the_quickstart_learns",
    "test_layouts.py::test_every_layout_trains_the_same_weights[4",
    "test_layouts.py::test_pools_and_options_change_nothing",
    "test_turn_layouts.py",
    "test_algorithm_layouts.py",
    "test_planner.py::test_a_job_leaves_a_rank_that_has_become_slow",
    "test_page.py::test_a_job_is_followed_live",
    "test_supervisor.py::test_a_paused_job_of_one_rank",
    "test_install.py::test_the_debian_package",
    "test_lora.py::test_the_example_learns",
    "test_comm.py::test_transfer_may_exceed_two_gib",
    "test_model.py::test_a_published_model_agrees",
    "test_math_verify.py::test_math_agrees_with_math_verify_on_near_misses",
)


def pytest_collection_modifyitems(items):
    if os.environ.get("BATON_TEST_LONG") or os.environ.get("BATON_TEST_DEVICE") == "cuda":
        return
    for item in items:
        if f"{item.path.name}::{item.name}".startswith(LONG_ON_A_CPU):
            item.add_marker(pytest.mark.skip(reason="set BATON_TEST_LONG=1 to run it"))
