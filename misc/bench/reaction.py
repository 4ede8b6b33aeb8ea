#!/usr/bin/env python3
"""Times how soon a build that thrashes at its memory limit recovers, or else fails.

It needs a machine that is otherwise idle, the right to make memory cgroups, and a build with
tests (for `hog`).
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

from builds import ROOT  # It also puts the tests' helpers on the path.

# isort: split
from support.cgroups import Cgroup
from support.projects import Project, write_uncached

LIMIT_MIB = 512
HANG_SECONDS = 30
WINDOW_SECONDS = 0.2
THRASHING_REFAULTS_PER_SECOND = 5000
# How many jobs, the MiB of each, and the MiB of their code. Their memory just fits, so the kernel
# kills nothing; their code then does not.
CASES = {
    "Four jobs thrash: until they stop thrashing": (4, 122, 100),
    "One job cannot fit: until the build fails": (1, 490, 48),
}


def longest_stall(program: Path, hog: Path, folder: Path, case: tuple[int, int, int]) -> str:
    """Runs one build, watching the kernel's counters from outside its limit."""
    jobs, size, code = case
    project = Project(folder, program, hog)
    write_uncached(folder / "code", code)
    project.jobs(jobs, understated=True, delay=0.2, size=size, rate=300, hold=5, text="code")
    project.write()
    with Cgroup(LIMIT_MIB) as limit:
        project.limit = limit
        build = project.spawn([program, "-j64"], {"XDG_CACHE_HOME": str(folder)})
        longest, refaults, calm_at = 0.0, 0, time.monotonic()
        while build.process.poll() is None and longest < HANG_SECONDS:
            time.sleep(WINDOW_SECONDS)
            counts = (
                n for name, n in limit.stat().items() if name.startswith("workingset_refault")
            )
            before, refaults = refaults, sum(counts)
            if refaults - before < THRASHING_REFAULTS_PER_SECOND * WINDOW_SECONDS:
                calm_at = time.monotonic()
            longest = max(longest, time.monotonic() - calm_at)
        status = build.finish(patience=0).status
    if status is None:
        return f"still stalled after {HANG_SECONDS} s"
    return f"{longest:.1f} s, {'fails' if status else 'builds'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--stock", type=Path, required=True, help="Ninja 1.13.2")
    options = parser.parse_args()
    ninja = options.ninja.absolute()

    print("| Longest stall | Headroom | Stock |\n| --- | --- | --- |")
    for title, case in CASES.items():
        cells = [title]
        for program in (ninja, options.stock.absolute()):
            # Not under /tmp, which may be a tmpfs: code that lies there is never evicted.
            with tempfile.TemporaryDirectory(dir=ninja.parent) as scratch:
                folder = Path(scratch) / "build"
                cells.append(longest_stall(program, ninja.with_name("hog"), folder, case))
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
