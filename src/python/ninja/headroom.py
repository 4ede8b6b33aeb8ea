"""Runs a command, such as `pip install flash-attn`, so that all it builds uses this ninja.

Isolated builds are offered a wheel packed from this installed copy, and are pinned to it. The
command runs under `headroom run`, which guards what it builds with make, cargo or setuptools.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

from . import _executable, _relay
from ._wheel import write_wheel

_NAME = "python -m ninja.headroom"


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
        help="let a package that requires another release of ninja have it",
    )
    parser.add_argument(
        "--no-guard",
        action="store_true",
        help="govern only what ninja builds, and preload no library into the command",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    options = parser.parse_args()
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("no command to run")
    return options


def _append(name: str, value: str, separator: str = " ") -> None:
    os.environ[name] = separator.join(filter(None, [os.environ.get(name), value]))


def _offer_executable() -> None:
    ninja = _executable()
    os.environ["NINJA"] = str(ninja)  # Meson's choice.
    if any(shutil.which(name) != str(ninja.with_name(name)) for name in ("ninja", "ninja-build")):
        os.environ["PATH"] = os.pathsep.join([str(ninja.parent), *os.get_exec_path()])


def _offer_wheel(wheelhouse: Path) -> None:
    installed = distribution("ninja")
    metadata, license_text = (
        installed.read_text(n) or "" for n in ("METADATA", "licenses/LICENSE")
    )
    write_wheel(wheelhouse, _executable().read_bytes(), metadata, license_text)
    # As a URL, a path has no space or comma to be taken for a separator.
    _append("PIP_FIND_LINKS", wheelhouse.as_uri())
    _append("UV_FIND_LINKS", wheelhouse.as_uri(), ",")


def _pin(requirement: str, constraints: Path, command: Sequence[str]) -> None:
    constraints.write_text(f"{requirement}\n")
    # Older pip applies the first to isolated builds. Newer pip applies only the second, and
    # refuses it when builds are not isolated.
    names = ["PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT"]
    if not any("--no-build-isolation" in word for word in command):
        names.append("PIP_BUILD_CONSTRAINT")
    for name in names:
        _append(name, constraints.as_uri())


def _raise_max_jobs() -> None:
    asked = os.environ.get("MAX_JOBS", "").strip()
    cores = len(os.sched_getaffinity(0))
    os.environ["MAX_JOBS"] = str(max(cores, int(asked) if asked.isdecimal() else 0))


def _explain_conflict(output: str, pin: str) -> None:
    """Installers name the pin in a conflict, but cannot say where it came from."""
    plain = re.sub(r"\x1b\[[0-9;]*m", "", output)
    if "--build-constraint cannot be used with --no-build-isolation" in plain:
        print(f"\n{_NAME}: pip refuses the pin without isolation; pass --no-pin.", file=sys.stderr)
    if pin not in plain or not re.search("ResolutionImpossible|No solution found", plain):
        return
    clause = r"[<>=!~]=?=?[\w.*+]*[\w*]"
    requirements = re.findall(rf"(?<![\w-])ninja{clause}(?:, ?{clause})*", plain)
    wanted = next((found for found in requirements if found != pin), "another release of ninja")
    print(
        f"\n{_NAME}: a package requires {wanted}, which the pin {pin} cannot meet.\n"
        "To build it with Headroom all the same, install its other build requirements and pass\n"
        "--no-build-isolation to the installer. To let it have the ninja it asks for, which does\n"
        f"not watch memory, run `{_NAME} --no-pin COMMAND...`.",
        file=sys.stderr,
    )


def main() -> int:
    options = _parse_arguments()
    name, *arguments = options.command
    program = shutil.which(name)  # First, so that our place on PATH cannot swap the user's pip.
    _offer_executable()
    if options.all_cores:
        _raise_max_jobs()
    pin = f"ninja=={distribution('ninja').version}"
    with tempfile.TemporaryDirectory(prefix="headroom-") as wheelhouse:
        _offer_wheel(Path(wheelhouse))
        if not options.no_pin:
            _pin(pin, Path(wheelhouse, "constraints.txt"), arguments)
        command = [program or name, *arguments]
        if program and not options.no_guard:
            command = [str(_executable().with_name("headroom")), "run", "--", *command]
        try:
            status, output = _relay.run(command[0], command[1:], os.environ)
        except OSError as error:
            print(f"{_NAME}: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
            return 127
    if status and not options.no_pin:
        _explain_conflict(output, pin)
    return status


if __name__ == "__main__":
    sys.exit(main())
