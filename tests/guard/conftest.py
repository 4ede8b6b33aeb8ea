import pytest
from guarded import Guarded

from memory.conftest import cgroup, cleanup, need, new_project, sabotage, without_disk  # noqa: F401


@pytest.fixture(scope="session")
def headroom(ninja):
    return ninja.with_name("headroom")


@pytest.fixture
def guarded(new_project, headroom, need):  # noqa: F811
    """Makes a folder for make and the guard. `limit` is as for new_project."""
    need("make")
    return lambda limit=None: Guarded(new_project(limit), headroom)
