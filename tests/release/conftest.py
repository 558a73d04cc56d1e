"""Runs a test for each recording, and for each kind of database, if it asks for one."""

import os

import pytest

pytest.register_assert_rewrite("release.fleet")

from release import databases
from release.recording import Recording


@pytest.fixture(params=Recording.all(), ids=str)
def recording(request: pytest.FixtureRequest) -> Recording:
    return request.param


@pytest.fixture(params=databases.KINDS)
def kind(request: pytest.FixtureRequest) -> str:
    if request.param == "postgres" and "STACKFLEET_TEST_POSTGRES" not in os.environ:
        pytest.skip("needs PostgreSQL: use tests/run")
    return request.param
