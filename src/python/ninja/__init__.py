"""Headroom's `ninja`, behind the Python interface of PyPI's package of that name."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .ninja_syntax import Writer, escape, expand

__all__ = ["BIN_DIR", "Writer", "__version__", "escape", "expand", "ninja"]


def _script_directories() -> Iterator[Path]:
    # An isolated build or `pip install --target` puts us where the interpreter does not look.
    site = Path(__file__).absolute().parent.parent
    yield site / "bin"
    if site.name in ("site-packages", "dist-packages"):
        yield site.parent.parent.parent / "bin"
    yield Path(sysconfig.get_path("scripts"))
    yield Path(sysconfig.get_path("scripts", "posix_user"))
    yield Path(sys.executable).parent


#: The directory that holds the `ninja` executable, or "" if it has been removed.
BIN_DIR: str = next((str(d) for d in _script_directories() if os.path.isfile(d / "ninja")), "")

if TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name):
        # Looked up on demand: the build backend imports this package before it is installed.
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib.metadata import version

        return version(__name__)


def _executable() -> Path:
    if not BIN_DIR:
        sys.exit("ninja: the executable is missing; reinstall the `ninja` package")
    return Path(BIN_DIR, "ninja")


def _exit_status(process: subprocess.Popen[bytes]) -> int:
    """Waits for the process, and returns its status as a shell would."""
    while process.returncode is None:
        # Ctrl-C reaches the process too, and it has jobs to clean up.
        with contextlib.suppress(KeyboardInterrupt):
            process.wait()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def ninja() -> NoReturn:
    """Runs ninja with this process's arguments, and exits with its status."""
    # A jobserver may be among the inherited descriptors.
    sys.exit(_exit_status(subprocess.Popen([_executable(), *sys.argv[1:]], close_fds=False)))
