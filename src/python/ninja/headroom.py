"""Runs a command, such as `pip install flash-attn` or `uv sync`, so that all it builds fits.

The command runs under `headroom run`, with this ninja first on PATH. A package that brings another
ninja, or uses make, cargo or setuptools, is governed from outside. The installer resolves, locks
and installs just as it would have.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

from . import _executable, _exit_status
from ._wheel import write_wheel

_NAME = "python -m ninja.headroom"
# The scripts folder also holds a python and a pip, which must not displace the user's.
_PROGRAMS = Path(__file__).absolute().with_name("bin")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=_NAME, description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--all-cores",
        action="store_true",
        help="raise MAX_JOBS to the number of cores",
    )
    parser.add_argument(
        "--no-pin",
        action="store_true",
        help="with --no-guard, let an isolated build install another ninja",
    )
    parser.add_argument(
        "--no-guard",
        action="store_true",
        help="govern only what this ninja builds",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    options = parser.parse_args()
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("no command to run")
    return options


def _offer_programs() -> None:
    """For backends that take the ninja they find, and would otherwise download one."""
    os.environ["NINJA"] = str(_PROGRAMS / "ninja")  # Meson's choice.
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys([str(_PROGRAMS), *os.get_exec_path()]))


def _pin_isolated_builds(folder: Path) -> None:
    """A constraint on builds reaches neither a lock file nor what is installed."""
    installed = distribution("ninja")
    metadata, license_text = (
        installed.read_text(n) or "" for n in ("METADATA", "licenses/LICENSE")
    )
    wheel = write_wheel(folder, _executable().read_bytes(), metadata, license_text)
    constraints = folder / "constraints.txt"
    constraints.write_text(f"ninja @ {wheel.as_uri()}\n")
    for name in ("PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT"):
        # As a URL, a path has no space to be taken for a separator.
        os.environ[name] = f"{os.environ.get(name, '')} {constraints.as_uri()}".strip()


def _raise_max_jobs() -> None:
    asked = os.environ.get("MAX_JOBS", "").strip()
    cores = len(os.sched_getaffinity(0))
    os.environ["MAX_JOBS"] = str(max(cores, int(asked) if asked.isdecimal() else 0))


def _run(command: Sequence[str]) -> int:
    try:
        process = subprocess.Popen(command, close_fds=False)  # A jobserver may be among them.
    except OSError as error:
        print(f"{_NAME}: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the command too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: process.send_signal(received))
    return _exit_status(process)


def main() -> int:
    options = _parse_arguments()
    _offer_programs()
    if options.all_cores:
        _raise_max_jobs()
    command = options.command
    if not options.no_guard:
        command = [str(_PROGRAMS / "headroom"), "run", "--", *command]
    # pip refuses a constraint on builds that are not isolated.
    is_isolated = not any("--no-build-isolation" in word for word in options.command)
    with contextlib.ExitStack() as stack:
        if is_isolated and options.no_guard and not options.no_pin:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="headroom-"))
            _pin_isolated_builds(Path(folder))
        return _run(command)


if __name__ == "__main__":
    sys.exit(main())
