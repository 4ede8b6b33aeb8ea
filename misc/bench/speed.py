#!/usr/bin/env python3
"""Times stock Ninja and ours in turn on builds with little to do, and prints the ratios.

Each figure is the median of its runs. A ratio above 1 means that ours is faster, or smaller.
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
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import speed_trees

HERE = Path(__file__).resolve().parent
TREE_ROWS = ["noop", "edit", "manifest"]
ROWS = [*TREE_ROWS, "real", "commands", "startup"]

# Wraps the real project's compiler and linker: true header lists, but empty outputs.
HEADERS_ONLY = """#!/bin/sh
for word; do
  [ "$previous" = -o ] && output=$word
  previous=$word
done
case " $* " in *" -MD "*) "$@" -M || exit ;; esac
: >"$output"
"""


@dataclass
class Sample:
    ms: float
    mib: float


@dataclass
class Bench:
    stock: Path
    ours: Path
    work: Path
    seconds_per_row: float

    @property
    def probe(self) -> Path:
        return self.work / "probe"

    def run(self, ninja: Path, folder: Path, expected: str) -> Sample:
        """Runs it once, and makes sure that it did what the row is about."""
        reply = subprocess.check_output([self.probe, "run", ninja], cwd=folder)
        start, end, kib, _ = map(int, reply.split())
        output = (folder / "last-output").read_text()
        if expected not in output:
            sys.exit(f"{ninja} in {folder} did not print {expected!r}, but:\n{output[-2000:]}")
        if (stamp := folder / "first-command").exists():
            end = int(stamp.read_text())
            stamp.unlink()
        return Sample((end - start) / 1e6, kib / 1024)

    def compare(
        self, name: str, folder: Path, expected: str, prepare: Callable[[], object] = lambda: None
    ) -> Sample:
        """Prints a row, and returns our figures."""
        runs: dict[Path, list[Sample]] = {self.stock: [], self.ours: []}
        deadline = time.monotonic() + self.seconds_per_row
        while len(runs[self.ours]) < 2 or time.monotonic() < deadline:
            for ninja, samples in runs.items():
                prepare()
                samples.append(self.run(ninja, folder, expected))
        stock, ours = (
            Sample(statistics.median(s.ms for s in each), statistics.median(s.mib for s in each))
            for each in runs.values()
        )
        print(
            f"{name:44}{len(runs[self.ours]):5}"
            f"{stock.ms:11.2f}{ours.ms:10.2f}{stock.ms / ours.ms:7.2f}"
            f"{stock.mib:11.1f}{ours.mib:10.1f}{stock.mib / ours.mib:7.2f}",
            flush=True,
        )
        return ours

    def no_op(self, name: str, folder: Path) -> Sample:
        # A manifest changed in the last two seconds is read to check the snapshot against it.
        time.sleep(max(0.0, (folder / "build.ninja").stat().st_ctime + 2.1 - time.time()))
        self.run(self.ours, folder, "no work to do")
        return self.compare(f"{name}: no-op", folder, "no work to do")

    def stat_floor(self, name: str, folder: Path, no_op: Sample) -> None:
        command: list[str | Path] = [self.probe, "stat", "paths"]
        ms = statistics.median(int(subprocess.check_output(command, cwd=folder)) for _ in range(5))
        ms /= 1e6
        print(f"{name + ': stat alone':60}{ms:10.2f}   our no-op is {no_op.ms / ms:.2f} times this")

    def edit(self, name: str, folder: Path) -> None:
        """The compiler notes the time and fails, so that every run has the same to do."""
        source = self.work / speed_trees.Target(20).sources()[0]
        source.touch()
        try:
            self.compare(f"{name}: edit to first command", folder, "FAILED")
        finally:
            os.utime(source, ns=(speed_trees.SOURCE_TIME, speed_trees.SOURCE_TIME))
            (folder / ".ninja_journal").unlink(missing_ok=True)

    def changed_manifest(self, name: str, folder: Path) -> None:
        def change() -> None:
            with (folder / "build.ninja").open("a") as manifest:
                manifest.write("\n")

        self.compare(f"{name}: no-op, manifest changed", folder, "no work to do", change)

    def trees(self, shape: str, sizes: list[int], rows: list[str]) -> None:
        no_ops: dict[int, Sample] = {}
        for edges in sizes:
            name = f"{shape} {edges:,}"
            folder = speed_trees.generate(self.work, shape, edges, self.probe)
            if "noop" in rows or "edit" in rows:
                no_ops[edges] = self.no_op(name, folder)
                self.stat_floor(name, folder, no_ops[edges])
            if "edit" in rows:
                self.edit(name, folder)
            if "manifest" in rows:
                self.changed_manifest(name, folder)
        for edges, small in no_ops.items():
            if large := no_ops.get(edges * 10):
                print(
                    f"{shape} {edges:,} to {edges * 10:,}: our no-op takes"
                    f" {large.ms / small.ms:.1f} times the time"
                    f" and {large.mib / small.mib:.1f} times the memory"
                )

    def real_project(self, source: Path, cmake_options: list[str]) -> None:
        if not (source / "CMakeLists.txt").exists():
            print(f"real project: skipped, because {source} holds no CMake project")
            return
        folder = self.work / "out" / source.name
        launcher = self.work / "headers-only"
        launcher.write_text(HEADERS_ONLY)
        launcher.chmod(0o755)
        launchers = [
            f"-DCMAKE_{language}_{tool}_LAUNCHER={launcher}"
            for language in ("C", "CXX")
            for tool in ("COMPILER", "LINKER")
        ]
        configure = ["cmake", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={self.stock}", f"-S{source}"]
        for command in (
            [*configure, f"-B{folder}", *launchers, *cmake_options],
            [str(self.stock), "-C", str(folder)],
        ):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        self.no_op(source.name, folder)
        self.changed_manifest(source.name, folder)

    def from_clean(self, name: str, manifest: str, edges: int) -> None:
        """A whole build in a new folder, with none of the state of an earlier one."""
        folder = self.work / "out" / "clean"

        def prepare() -> None:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (folder / "build.ninja").write_text(manifest)

        self.compare(name, folder, f"[{edges}/{edges}]", prepare)

    def trivial_commands(self, count: int) -> None:
        builds = "".join(f"build out{i}: make\n" for i in range(count))
        self.from_clean(f"{count:,} trivial commands", f"rule make\n  command = :\n{builds}", count)

    def start_up(self) -> None:
        manifest = (
            "rule make\n  command = : >$out\nbuild a: make\nbuild b: make\nbuild c: make a b\n"
        )
        self.from_clean("three edges: build", manifest, 3)
        self.compare("three edges: no-op", self.work / "out" / "clean", "no work to do")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--ninja", type=Path, default=HERE.parent.parent / "build/ninja", help="ours")
    add("--stock", type=Path, default=os.environ.get("HEADROOM_STOCK_NINJA"), help="Ninja 1.13.2")
    add("--rows", nargs="+", choices=ROWS, default=ROWS)
    add("--shapes", nargs="+", choices=["cmake", "gn"], default=["cmake", "gn"])
    add("--edges", nargs="+", type=int, default=[2_000, 20_000, 200_000], help="2000 or more")
    add("--commands", type=int, default=20_000, help="how many trivial commands")
    add("--project", type=Path, default=Path("/usr/src/googletest"), help="a real CMake project")
    add("-D", action="append", default=["gtest_build_tests=ON"], help="a CMake option for it")
    add("--seconds", type=float, default=2, help="repeat a row this long, and at least twice")
    add("--work", type=Path, help="keep the generated trees here, and reuse them")
    arguments = parser.parse_args()
    if arguments.stock is None:
        parser.error("name a stock Ninja with --stock or HEADROOM_STOCK_NINJA")
    for program in (arguments.ninja, arguments.stock):
        if not program.is_file():
            parser.error(f"{program} does not exist")
    if min(arguments.edges) < 2000:
        parser.error("--edges must be 2000 or more")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="speed-") as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        bench = Bench(arguments.stock.resolve(), arguments.ninja.resolve(), work, arguments.seconds)
        if not bench.probe.exists():
            flags = ["-std=c++17", "-O1", "-static", "-pthread"]
            subprocess.run(["c++", *flags, HERE / "probe.cc", "-o", bench.probe], check=True)
        print(f"{'':44} runs   stock ms   ours ms  ratio  stock MiB  ours MiB  ratio")
        if set(TREE_ROWS) & set(arguments.rows):
            for shape in arguments.shapes:
                bench.trees(shape, arguments.edges, arguments.rows)
        if "real" in arguments.rows:
            bench.real_project(arguments.project.resolve(), [f"-D{d}" for d in arguments.D])
        if "commands" in arguments.rows:
            bench.trivial_commands(arguments.commands)
        if "startup" in arguments.rows:
            bench.start_up()


if __name__ == "__main__":
    main()
