"""Real memory limits, v1 or v2, made with libcgroup's tools as children of our own cgroup."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

MIB = 1 << 20
_serial = itertools.count()


class CgroupError(Exception):
    """No limit can be made here."""


class _Place(NamedTuple):
    v2: bool
    mount: Path
    name: PurePosixPath  # Below the mount, as libcgroup wants it.


def _own_place() -> _Place:
    paths = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    v2 = "memory" not in paths
    own = paths.get("" if v2 else "memory")
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        root, point = line.split()[3:5]
        kind, _, options = line.split()[-3:]
        holds = kind == "cgroup2" if v2 else kind == "cgroup" and "memory" in options.split(",")
        if holds and own and own.is_relative_to(root):
            return _Place(v2, Path(point), own.relative_to(root))
    raise CgroupError("no memory cgroup is mounted")


def _tool(*command: str) -> None:
    if not shutil.which(command[0]):
        raise CgroupError(f"{command[0]} is missing (Debian's cgroup-tools)")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CgroupError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")


class Cgroup:
    """`with Cgroup(512) as limit: subprocess.run(limit.wrap(command))`. Swap is not allowed.

    Leaving the block kills whatever is still inside, and removes the cgroup.
    """

    def __init__(self, limit_mib: int | None, parent: Cgroup | None = None) -> None:
        self.v2, mount, own = _own_place()
        self._limit_mib = limit_mib
        self._name: PurePosixPath = (parent._name if parent else own) / (
            f"headroom-test-{os.getpid()}-{next(_serial)}"
        )
        self.directory: Path = mount / self._name
        # libcgroup would try to turn the controller on, and our own cgroup is not ours to change.
        offered = self.directory.parent / "cgroup.subtree_control"
        if self.v2 and not parent and "memory" not in offered.read_text():
            raise CgroupError(f"{offered.parent} gives its children no memory controller")

    def __enter__(self) -> Cgroup:
        _tool("cgcreate", "-g", f"memory:{self._name}")
        try:
            if self._limit_mib is not None:
                self.set_limit(self._limit_mib)
        except CgroupError:
            self.directory.rmdir()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + 30
        while self.pids() and time.monotonic() < deadline:
            self.kill_all()
            time.sleep(0.02)
        _tool("cgdelete", "-r", "-g", f"memory:{self._name}")

    def set_limit(self, mib: int) -> None:
        limit = "max" if self.v2 else "limit_in_bytes"
        swap = "swap.max" if self.v2 else "swappiness"
        _tool("cgset", "-r", f"memory.{limit}={mib * MIB}", str(self._name))
        if (self.directory / f"memory.{swap}").exists():
            _tool("cgset", "-r", f"memory.{swap}=0", str(self._name))

    def wrap(self, command: Sequence[str | Path]) -> list[str]:
        """The command that runs `command` inside, in the same process."""
        return ["cgexec", "-g", f"memory:{self._name}", *map(str, command)]

    def pids(self) -> list[int]:
        pids: list[int] = []
        for procs in self.directory.rglob("cgroup.procs"):
            pids += map(int, procs.read_text().split())
        return pids

    def kill_all(self) -> None:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def oom_kills(self) -> int:
        """How many processes the kernel has killed here or, while they exist, in children."""
        if self.v2:
            files = [self.directory / "memory.events"]
        else:
            files = list(self.directory.rglob("memory.oom_control"))
        return sum(_fields(file)["oom_kill"] for file in files)

    def peak_mib(self) -> float:
        """The most that was charged at once, page cache included."""
        file = self.directory / ("memory.peak" if self.v2 else "memory.max_usage_in_bytes")
        return int(file.read_text()) / MIB

    def stat(self) -> dict[str, int]:
        return _fields(self.directory / "memory.stat")


def _fields(file: Path) -> dict[str, int]:
    return {key: int(value) for key, value in map(str.split, file.read_text().splitlines())}


@functools.cache
def why_no_cgroups() -> str | None:
    """None if limits can be made here."""
    try:
        with Cgroup(64) as probe:
            _tool(*probe.wrap(["true"]))
    except (CgroupError, OSError) as error:
        return f"cannot make a memory cgroup: {error}"
    return None
