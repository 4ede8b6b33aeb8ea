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
from pathlib import Path

from . import _PROGRAMS, BIN_DIR, _put_first_on_path

_NAME = f"python -m {__package__}"
# Only the wheel named `ninja` can take the place of the ninja that an isolated build requires.
_CAN_PIN = __package__ == "ninja.headroom"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=_NAME, description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--all-cores",
        action="store_true",
        help="raise MAX_JOBS to the number of cores",
    )
    if _CAN_PIN:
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
    _put_first_on_path(_PROGRAMS)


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
    status = process.wait()
    return status if status >= 0 else 128 - status


def main() -> int:
    options = _parse_arguments()
    if not BIN_DIR:
        sys.exit(f"{_NAME}: Headroom is not installed for this system; run the command by itself")
    _offer_programs()
    if options.all_cores:
        _raise_max_jobs()
    command = options.command
    if not options.no_guard:
        command = [str(_PROGRAMS / "headroom"), "run", "--", *command]
    # pip refuses a constraint on builds that are not isolated.
    is_isolated = not any("--no-build-isolation" in word for word in options.command)
    with contextlib.ExitStack() as stack:
        if _CAN_PIN and is_isolated and options.no_guard and not options.no_pin:
            from ninja._pin import pin_isolated_builds

            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="headroom-"))
            pin_isolated_builds(Path(folder))
        return _run(command)


if __name__ == "__main__":
    sys.exit(main())
