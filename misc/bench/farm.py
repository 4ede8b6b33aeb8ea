#!/usr/bin/env python3
"""Builds a CMake project on a distcc and an icecream farm, with guarded and unguarded workers.

The client and three workers are network namespaces on this machine, so it needs root, and an idle
machine. Each farm's objects are compared with those of a local build.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from builds import ROOT
from guard import digest
from memory import heading, show

sys.path.insert(0, str(ROOT / "tests"))
from support.farm import Distcc, Farm, Icecream

WORKERS, SLOTS, ROOMY_MIB = 3, 4, 6144


@dataclass
class FarmBuild:
    seconds: float
    objects: dict[Path, str]
    busy_cpu: float
    idle_cpu: float
    kills: int = 0
    remote: int = 0
    moved_mib: int = 0
    guards_cpu: float = 0

    @property
    def stretch(self) -> float:
        """Its time over that of its own work on all cores. The machine's speed cancels out."""
        return (self.busy_cpu + self.idle_cpu) / (self.busy_cpu - self.guards_cpu)


def cpu_of(pid: int) -> float:
    """Of all its threads, and none of its children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def busy_and_idle_cpu() -> tuple[float, float]:
    """The whole machine's, without what a hypervisor took."""
    ticks = Path("/proc/stat").read_text().split()[1:8]
    user, nice, system, idle, disk, hard, soft = (int(x) / os.sysconf("SC_CLK_TCK") for x in ticks)
    return user + nice + system + hard + soft, idle + disk


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.ninja: Path = options.ninja.resolve()
        self.folder, self.store = scratch / "build", scratch / "store"

    def configure(self, launcher: str) -> None:
        for stale in (self.folder, self.store):
            shutil.rmtree(stale, ignore_errors=True)
        settings = [
            *("CMAKE_BUILD_TYPE=Release", f"CMAKE_MAKE_PROGRAM={self.ninja}"),
            *(f"CMAKE_{language}_COMPILER_LAUNCHER={launcher}" for language in ("C", "CXX")),
            *self.options.define,
        ]
        command = ["cmake", "-GNinja", f"-S{self.options.source}", f"-B{self.folder}"]
        subprocess.run([*command, *(f"-D{x}" for x in settings)], check=True, capture_output=True)

    def build(self, farm: Farm | None) -> FarmBuild:
        """Gives up at a worker's first kill or stall."""
        self.configure(farm.launcher if farm else "")
        command = [str(self.ninja), "--quiet", f"-j{WORKERS * SLOTS}"]
        variables = {"XDG_CACHE_HOME": str(self.store), **(farm.variables() if farm else {})}
        began, cpu_before = time.monotonic(), busy_and_idle_cpu()
        with subprocess.Popen(
            farm.client.wrap(command, self.folder) if farm else command,
            cwd=self.folder,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
        ) as process:
            while process.poll() is None:
                time.sleep(0.1)
                if farm and farm.has_run_out():
                    process.terminate()
        seconds = time.monotonic() - began
        busy, idle = (after - before for before, after in zip(cpu_before, busy_and_idle_cpu()))
        if process.returncode != 0 and not (farm and farm.has_run_out()):
            raise SystemExit("the build failed")
        objects = {file: digest(file) for file in self.folder.rglob("*.o")}
        return FarmBuild(seconds, objects, busy, idle)

    def on_farm(self, kind: type[Farm], limit_mib: int, guarded: bool) -> FarmBuild:
        with kind(self.ninja.with_name("headroom"), WORKERS, limit_mib, SLOTS) as farm:
            farm.start(guarded)
            result = self.build(farm)
            result.kills = farm.kills()
            result.remote = sum(map(farm.jobs_done, farm.workers))
            for worker in farm.workers:
                if guarded and worker.process:
                    result.guards_cpu += cpu_of(worker.process.pid)
                    worker.process.terminate()
                    worker.process.wait()
                    result.moved_mib += worker.last_build().get("moved_bytes", 0) >> 20
        way = "guarded" if guarded else "unguarded"
        took = f"{result.seconds:.1f} s, {result.stretch:.3f} of its own work, {result.kills} kills"
        print(f"{kind.__name__}, {way} in {limit_mib} MiB: {took}", file=sys.stderr)
        return result

    def compare(self, kind: type[Farm], local: FarmBuild) -> None:
        unguarded = self.on_farm(kind, self.options.limit, guarded=False)
        tight = self.on_farm(kind, self.options.limit, guarded=True)
        turns = []
        for turn in range(self.options.turns):
            ways = (False, True) if turn % 2 else (True, False)
            pair = {guarded: self.on_farm(kind, ROOMY_MIB, guarded) for guarded in ways}
            turns.append((pair[False], pair[True]))
        is_whole = unguarded.objects == local.objects
        fate = "killed" if unguarded.kills else "finished" if is_whole else "thrashing"
        cores = len(os.sched_getaffinity(0))
        show(
            kind.__name__,
            f"{fate} after {unguarded.seconds:.0f} s",
            f"{tight.seconds:.0f} s, {tight.kills} kills, {tight.moved_mib} MiB moved",
            f"{tight.remote} of {len(local.objects)}",
            "same" if tight.objects == local.objects else "DIFFERENT",
            f"{statistics.median(plain.seconds for plain, _ in turns):.0f} s",
            spread([ours.seconds / plain.seconds for plain, ours in turns]),
            spread([ours.stretch / plain.stretch for plain, ours in turns]),
            f"{statistics.median(ours.guards_cpu / ours.seconds for _, ours in turns) / cores:.2%}",
        )


def main() -> None:
    kinds: dict[str, type[Farm]] = {"distcc": Distcc, "icecream": Icecream}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder with a CMakeLists.txt")
    parser.add_argument("limit", type=int, help="each worker's, in MiB")
    parser.add_argument("-D", dest="define", action="append", default=[], help="for CMake")
    parser.add_argument("--turns", type=int, default=5, help="with memory to spare")
    parser.add_argument("--only", choices=kinds)
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        local = bench.build(None)
        print(f"Built locally in {local.seconds:.0f} s")
        limited = "Unguarded", "Guarded", "Compiled remotely", "Objects"
        roomy = "With memory to spare", "Guarded over that", "For equal work", "The guards' CPU"
        heading("Farm", *limited, *roomy)
        for name, kind in kinds.items():
            if options.only in (None, name):
                bench.compare(kind, local)


if __name__ == "__main__":
    main()
