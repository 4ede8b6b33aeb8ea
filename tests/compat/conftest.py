"""Fixtures of the comparisons with stock Ninja."""

import os
import subprocess
import tempfile

import pytest


@pytest.fixture
def in_memory(monkeypatch):
    """Puts temporary folders on tmpfs, which is quick and keeps timestamps to the clock's tick."""
    if os.access("/dev/shm", os.W_OK) and not os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC:
        monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")


@pytest.fixture(scope="session")
def old_ninja():
    """A Ninja that writes version 5 logs, such as Debian 12's."""
    path = os.environ.get("HEADROOM_OLD_NINJA", "/usr/bin/ninja")
    if not os.path.exists(path) or not subprocess.check_output([path, "--version"]).startswith(
        b"1.11."
    ):
        pytest.skip(f"{path} is not Ninja 1.11; set HEADROOM_OLD_NINJA")
    return path
