import contextlib
import itertools
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cgroups import Cgroup, why_no_cgroups
from support.projects import Project, write_uncached

ROOMY_MIB = 8192


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def cgroup(cleanup):
    """Makes real memory limits, or skips the test."""

    def make(mib, parent=None):
        if why_no_cgroups():
            pytest.skip(why_no_cgroups())
        return cleanup.enter_context(Cgroup(mib, parent))

    return make


@pytest.fixture
def new_project(tmp_path, ninja, hog, cgroup, cleanup):
    """Makes a build folder that runs in `limit`: a cgroup, a size in MiB, or None for plenty."""
    serial = itertools.count()

    def make(limit=None):
        project = Project(tmp_path / f"project{next(serial)}", ninja, hog)
        # Even with plenty, a limit of its own keeps the test from sharing with other builds.
        if limit is None and not why_no_cgroups():
            limit = ROOMY_MIB
        project.limit = cgroup(limit) if isinstance(limit, int) else limit
        cleanup.callback(lambda: [build.stop() for build in project.builds])
        return project

    return make


@pytest.fixture(scope="session")
def need():
    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                pytest.skip(f"{program} is missing")

    return check


@pytest.fixture(scope="session")
def sabotage(tmp_path_factory, need):
    """Gives the assignments that, put before a command, apply support/saboteur.c to it."""
    need("gcc")
    library = tmp_path_factory.mktemp("saboteur") / "saboteur.so"
    source = Path(__file__).parents[1] / "support" / "saboteur.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    return lambda victim, fate, deaths=1: (
        f"LD_PRELOAD={library} VICTIM={victim} FATE={fate} DEATHS={deaths}"
    )


@pytest.fixture
def cold_text(tmp_path, real_disk):
    return lambda mib: write_uncached(tmp_path / "text", mib)


@pytest.fixture
def real_disk(tmp_path):
    if subprocess.check_output(["stat", "-fc%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("a tmpfs is no disk; give --basetemp a place on a disk")


@pytest.fixture(scope="session")
def confine(tmp_path_factory, need):
    """support/confine.c."""
    need("gcc")
    program = tmp_path_factory.mktemp("confine") / "confine"
    source = Path(__file__).parents[1] / "support" / "confine.c"
    subprocess.run(["gcc", source, "-o", program], check=True)
    return program


@pytest.fixture
def without_disk(monkeypatch, private_environment):
    """For what happens where nothing can be parked or spilled: evictions, kills and verdicts."""
    monkeypatch.setenv("NINJA_MEMORY_SPILL", "off")
