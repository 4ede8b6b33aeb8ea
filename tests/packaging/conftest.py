import sys

import pytest
from distributions import PUBLISHED, ROOT, build_wheel, new_environment, run


@pytest.fixture(scope="session")
def version(ninja):
    """What our `--version` prints."""
    return run(ninja, "--version").strip()


@pytest.fixture(scope="session")
def wheel(ninja, tmp_path_factory):
    """A wheel of the binary under test."""
    return build_wheel(ROOT, tmp_path_factory.mktemp("wheel"), binary=ninja)


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """The scripts folder of an environment that holds that wheel."""
    return new_environment(tmp_path_factory.mktemp("installed"), wheel)


@pytest.fixture(scope="session")
def published(ninja, tmp_path_factory):
    """The ninja-headroom wheel of the binary under test."""
    return build_wheel(PUBLISHED, tmp_path_factory.mktemp("published"), binary=ninja)


@pytest.fixture(scope="session")
def stock_wheel(tmp_path_factory):
    """PyPI's `ninja`."""
    folder = tmp_path_factory.mktemp("stock")
    run(sys.executable, "-m", "pip", "download", "--dest", folder, "ninja===1.13.2")
    return next(folder.iterdir())
