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
