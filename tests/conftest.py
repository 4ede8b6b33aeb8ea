"""Fixtures that all end-to-end tests share. Helpers are imported as `support.NAME`."""

import os
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent


def built_program(variable, name):
    path = Path(os.environ.get(variable) or TESTS.parent / "build" / name).absolute()
    if not path.is_file():
        pytest.fail(f"{path} is missing: build it, or set {variable}", pytrace=False)
    return path


@pytest.fixture(scope="session")
def ninja():
    """The binary under test."""
    return built_program("HEADROOM_NINJA", "ninja")


@pytest.fixture(scope="session")
def hog():
    """The synthetic job of support/hog.cc."""
    return built_program("HEADROOM_HOG", "hog")


@pytest.fixture(scope="session")
def stock():
    """Ninja 1.13.2, to compare with."""
    path = os.environ.get("HEADROOM_STOCK_NINJA")
    if not path:
        pytest.skip("HEADROOM_STOCK_NINJA does not name a stock Ninja 1.13.2")
    return Path(path).absolute()


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    """Keeps the user's settings out of each test, and what it learns out of the user's store."""
    for name in list(os.environ):
        if name.startswith(("NINJA_", "NVCC_", "SLURM_", "MAKEFLAGS", "CLICOLOR_FORCE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    # Left to choose, Meson would use any sccache that is installed, and leave its server running.
    monkeypatch.setenv("CC", os.environ.get("CC", "cc"))
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++"))
