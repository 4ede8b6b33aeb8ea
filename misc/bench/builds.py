"""Runs one clean build inside a real memory limit, and says how it went."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from support.cgroups import MIB, Cgroup  # noqa: E402

# A build that has read this many pages again is thrashing, and would hang rather than die.
HOPELESS_REFAULTS = 1_000_000


@dataclass(frozen=True)
class Work:
    folder: Path
    limit_mib: int | None
    targets: Sequence[str] = ()
    cores: int = os.cpu_count() or 1  # Or as many as jobs that sleep stand for.


@dataclass(frozen=True)
class Run:
    survived: bool
    seconds: float
    kills: int = 0
    evictions: int = 0
    redone: float = 0  # As a share of the useful work.
    lower_bound: float = 0  # The seconds that the cores and the memory allow.


def clean(work: Work, stock: Path, keep_log: bool) -> None:
    subprocess.run([stock, "-t", "clean"], cwd=work.folder, check=True, capture_output=True)
    for state in work.folder.glob(".ninja_*"):
        if not (keep_log and state.name == ".ninja_log"):
            state.unlink()


def build(work: Work, command: Sequence[str | Path], give_up_early: bool = False) -> Run:
    """The per-user store starts empty. With `give_up_early`, a kill or a stall ends the build."""
    with contextlib.ExitStack() as stack:
        limit = stack.enter_context(Cgroup(work.limit_mib))
        store = stack.enter_context(tempfile.TemporaryDirectory())
        output = stack.enter_context(tempfile.TemporaryFile("w+"))
        began = time.monotonic()
        process = subprocess.Popen(
            limit.wrap([*command, *work.targets]),
            cwd=work.folder,
            env={**os.environ, "XDG_CACHE_HOME": store},
            stdout=output,
            stderr=output,
        )
        ended = os.pidfd_open(process.pid)
        stack.callback(os.close, ended)
        while not select.select([ended], [], [], 0.2)[0]:
            refaults = limit.stat().get("workingset_refault_file", 0)
            if give_up_early and (limit.oom_kills() or refaults > HOPELESS_REFAULTS):
                process.send_signal(signal.SIGTERM)
                limit.kill_all()
        seconds = time.monotonic() - began
        if process.wait() != 0:
            return Run(False, seconds, limit.oom_kills())
        output.seek(0)
        lost = re.findall(r"^ninja memory: evict .* after ([\d.]+) s", output.read(), re.MULTILINE)
        useful, bound = _logged_work(work)
        redone = sum(map(float, lost)) / useful if useful else 0
        return Run(True, seconds, limit.oom_kills(), len(lost), redone, bound)


def _logged_work(work: Work) -> tuple[float, float]:
    """The seconds that the jobs took in all, and the least in which they could have been run."""
    log = (work.folder / ".ninja_log").read_text()
    notes = re.findall(r"\t([^\t]+)\t\w+ peak=\d+ mean=(\d+) work=(\d+)", log)
    jobs = {output: (int(mean) / MIB, int(ms) / 1000) for output, mean, ms in notes}.values()
    total = sum(seconds for _, seconds in jobs)
    area = sum(mib * seconds for mib, seconds in jobs)
    by_memory = area / work.limit_mib if work.limit_mib else 0
    return total, max(total / work.cores, by_memory, *(seconds for _, seconds in jobs))
