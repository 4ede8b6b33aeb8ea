"""Has this process's builds run by Headroom, a ninja that does not run out of memory.

    import ninja_headroom
    ninja_headroom.enable()
    jobs = ninja_headroom.jobs() or my_own_guess()

Both calls are safe on any system. The `ninja` wheel carries this package as `ninja.headroom`, so
its modules import each other by relative names.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

__all__ = ["BIN_DIR", "enable", "jobs"]

# Not the scripts folder: its `ninja` is another package's, and its python must not displace ours.
_PROGRAMS = Path(__file__).absolute().with_name("bin")

#: The folder that holds `ninja`, `ninja-build` and `headroom`, or "" where Headroom does not run.
BIN_DIR: str = str(_PROGRAMS) if os.access(_PROGRAMS / "ninja", os.X_OK) else ""


def enable() -> bool:
    """Makes Headroom the ninja that this process and its children find, and returns whether it is.

    It changes nothing on a system that Headroom does not run on, or if NINJA_HEADROOM is `off`.
    """
    if not BIN_DIR or _is_turned_off():
        return False
    _offer(_PROGRAMS)
    return True


def jobs() -> int | None:
    """Returns a job count that keeps every usable core busy, and leaves memory to Headroom.

    That is None, since no such count is safe, unless the ninja on PATH is ours and watches memory.
    """
    program = shutil.which("ninja")
    if not program or _setting("NINJA_MEMORY") == "off":
        return None
    if "headroom" not in _ask(program, "--version"):
        return None
    # Unlike Python, the program knows of a container's CPU quota.
    (count,) = re.findall(r"default=(\d+) on this system", _ask(program, "--help"))
    return int(count)


def _ask(program: str, option: str) -> str:
    done = subprocess.run([program, option], capture_output=True, text=True)
    return done.stdout + done.stderr


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def _is_turned_off() -> bool:
    setting = _setting("NINJA_HEADROOM") or "on"
    if setting not in ("on", "off"):
        raise ValueError(f"NINJA_HEADROOM must be 'on' or 'off', not {setting!r}")
    return setting == "off"


def _offer(programs: Path) -> None:
    _put_first_on_path(programs)
    # CMake looks below these prefixes before it looks on PATH, and conda's has a ninja.
    if prefixes := os.environ.get("CMAKE_PREFIX_PATH"):
        _prepend("CMAKE_PREFIX_PATH", str(programs.parent), prefixes.split(os.pathsep))
    # scikit-build and scikit-build-core ask the `ninja` package before they look on PATH.
    with contextlib.suppress(ImportError):
        import ninja

        ninja.BIN_DIR = str(programs)


def _put_first_on_path(programs: Path) -> None:
    _prepend("PATH", str(programs), os.get_exec_path())


def _prepend(variable: str, folder: str, others: list[str]) -> None:
    os.environ[variable] = os.pathsep.join(dict.fromkeys([folder, *others]))
