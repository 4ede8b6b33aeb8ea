import os

import pytest

from memory.conftest import cgroup, cleanup, need, new_project  # noqa: F401
from support.cgroups import why_no_cgroups
from support.network import Network


@pytest.fixture(scope="session")
def headroom(ninja):
    return ninja.with_name("headroom")


@pytest.fixture
def new_farm(headroom, need, cleanup):  # noqa: F811
    """Makes a farm of a kind from support/farm.py, or skips the test."""

    def make(kind, workers=3, limit=400, slots=4):
        need(kind.daemon, kind.launcher, "ip", "nsenter", "g++")
        if why_no_cgroups():
            pytest.skip(why_no_cgroups())
        if os.geteuid() != 0:
            pytest.skip("a farm's daemons are started as root")
        try:
            Network().close()
        except OSError as error:
            pytest.skip(str(error))
        return cleanup.enter_context(kind(headroom, workers, limit, slots))

    return make
