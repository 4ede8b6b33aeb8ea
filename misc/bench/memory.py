#!/usr/bin/env python3
"""Times builds in real memory limits against stock Ninja at the fastest -j that survives.

It needs a machine that is otherwise idle, the right to make memory cgroups, and a build with
tests (for `hog`). The rows that use the lopsided project need nvcc and Eigen.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from builds import ROOT, Run, Work, build, clean

LOPSIDED = ROOT / "tests/workloads/lopsided"
SLEEPING_CORES = 16

# A job's size over its life, both in shares of the whole.
Shape = Sequence[tuple[float, float]]
GROWS: Shape = [(0, 0), (0.7, 1), (1, 1)]
SPIKES_LATE: Shape = [(0, 0), (0.1, 0.25), (0.75, 0.25), (0.9, 1), (1, 1)]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    show(*cells)
    show(*["---"] * len(cells))


class Bench:
    def __init__(self, ninja: Path, stock: Path, scratch: Path, seed: int) -> None:
        self.ninja = ninja
        self.stock = stock
        self.scratch = scratch
        self.seed = seed

    def ours(self, work: Work, jobs: int, learned: bool) -> Run:
        clean(work, self.stock, keep_log=learned)
        run = build(work, [self.ninja, f"-j{jobs}", "-d", "memory"])
        if not run.survived:
            raise SystemExit(f"our build of {work.folder.name} failed")
        return run

    def theirs(self, work: Work, jobs: int) -> Run:
        clean(work, self.stock, keep_log=False)
        return build(work, [self.stock, f"-j{jobs}"], give_up_early=True)

    def compare(self, name: str, work: Work, jobs: int, widths: Iterable[int]) -> None:
        """`widths` are tried on stock from the widest down, until one survives."""
        width, stock = next((j, run) for j in widths if (run := self.theirs(work, j)).survived)
        runs = [self.ours(work, jobs, learned) for learned in (False, True)]
        self.row(name, f"-j{width}, {stock.seconds:.1f} s", stock.seconds, runs)

    def row(self, name: str, baseline: str, seconds: float, runs: Sequence[Run]) -> None:
        show(
            name,
            baseline,
            *(f"{run.seconds / seconds:.2f}" for run in runs),
            " / ".join(str(run.evictions) for run in runs),
            " / ".join(f"{run.redone:.1%}" for run in runs),
            " / ".join(f"{run.seconds / run.lower_bound:.2f}" for run in runs),
            sum(run.kills for run in runs),
        )

    def manifest(self, name: str, commands: Sequence[str]) -> Path:
        folder = self.scratch / name
        folder.mkdir()
        (folder / "g++").symlink_to(self.ninja.with_name("hog"))
        edges = [f"build {i}.o: run\n  line = {line}\n" for i, line in enumerate(commands)]
        rule = "rule run\n  command = $line $out\n"
        (folder / "build.ninja").write_text(rule + "".join(edges))
        return folder

    def sleepers(
        self, name: str, jobs: Iterable[tuple[float, float]], shape: Shape = GROWS
    ) -> None:
        """Each job is of so many MiB and seconds."""
        curves = [
            ",".join(f"{when * seconds:.2f}:{share * mib:.0f}" for when, share in shape)
            for mib, seconds in jobs
        ]
        commands = [f"./g++ -c a.cpp --curve {curve} -o" for curve in curves]
        work = Work(self.manifest(name, commands), 640, cores=SLEEPING_CORES)
        self.compare(name, work, SLEEPING_CORES, range(SLEEPING_CORES, 0, -1))

    def growers(self) -> None:
        dice = random.Random(self.seed)
        jobs = [(dice.uniform(70, 110), dice.uniform(1.6, 2.4)) for _ in range(64)]
        self.sleepers("Growers", jobs)

    def spikes(self) -> None:
        dice = random.Random(self.seed)
        jobs = [(dice.uniform(120, 200), dice.uniform(2, 4)) for _ in range(40)]
        self.sleepers("Late spikes", jobs, SPIKES_LATE)

    def few(self) -> None:
        """The giants are so far apart that stock runs wide and never meets two."""
        dice = random.Random(self.seed)
        jobs = [(dice.uniform(10, 30), dice.uniform(1, 2)) for _ in range(120)]
        for place in (15, 60, 105):
            jobs[place] = (dice.uniform(330, 400), dice.uniform(2.5, 3.5))
        self.sleepers("Three giants among light jobs, far apart", jobs)

    def mixed(self) -> None:
        dice = random.Random(self.seed)
        jobs = [(dice.uniform(8, 24), dice.uniform(0.5, 1)) for _ in range(120)]
        jobs += [(dice.uniform(330, 400), dice.uniform(1.5, 2)) for _ in range(5)]
        dice.shuffle(jobs)
        self.sleepers("Five giants among light jobs, shuffled", jobs)

    def project(self) -> Path:
        folder = self.scratch / "lopsided"
        if not folder.exists():
            program = f"-DCMAKE_MAKE_PROGRAM={self.ninja}"
            configure = ["cmake", "-G", "Ninja", "-S", str(LOPSIDED), "-B", str(folder), program]
            subprocess.run(configure, check=True, capture_output=True)
        return folder

    def objects(self, *patterns: str) -> list[str]:
        sources = sorted(source for pattern in patterns for source in LOPSIDED.glob(pattern))
        return [f"CMakeFiles/app.dir/{source.relative_to(LOPSIDED)}.o" for source in sources]

    def lopsided(self) -> None:
        self.compare("The lopsided project, 2 GiB", Work(self.project(), 2048), 64, (3, 2, 1))

    def giants(self) -> None:
        """The C++ files, with the largest twice: most can share the limit, but two cannot."""
        sources = sorted([*LOPSIDED.glob("*/*.cpp"), LOPSIDED / "heavy/typetree.cpp"])
        compile_ = "c++ -std=c++17 -g -I/usr/include/eigen3 -c {} -o"
        commands = [compile_.format(shlex.quote(str(source))) for source in sources]
        work = Work(self.manifest("giants", commands), 2048)
        self.compare("Real C++, two giants, 2 GiB", work, 64, (2, 1))

    def tight(self) -> None:
        """The C++ files without the largest, in a limit that holds only one heavy file's peak."""
        objects = [name for name in self.objects("*/*.cpp") if "typetree" not in name]
        self.compare(
            "Real C++, four heavy files, 768 MiB", Work(self.project(), 768, objects), 64, (2, 1)
        )

    def unlimited(self, name: str, work: Work, jobs: int, repeats: int) -> None:
        """The differences are smaller than the noise, so each takes its best of several turns."""
        turns = [
            (self.theirs(work, jobs), self.ours(work, jobs, False), self.ours(work, jobs, True))
            for _ in range(repeats)
        ]
        stock, *runs = (min(each, key=lambda run: run.seconds) for each in zip(*turns))
        self.row(name, f"-j{jobs}, {stock.seconds:.1f} s", stock.seconds, runs)

    def spare(self) -> None:
        real = Work(self.project(), None, self.objects("light/*.cpp", "heavy/visit.cpp"))
        self.unlimited("Memory to spare, real compiles", real, real.cores + 1, repeats=7)
        waiting = Work(self.manifest("waiting", ["sleep 1; touch"] * 200), None, cores=100)
        self.unlimited("Memory to spare, 200 waiting jobs", waiting, 100, repeats=2)

    def watching(self) -> None:
        folder = self.manifest("watching", ["sleep 12; touch"] * 64)
        with subprocess.Popen([self.ninja, "--quiet", "-j64"], cwd=folder) as process:
            nanoseconds = []
            for pause in (1, 10):
                time.sleep(pause)
                threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
                nanoseconds.append(sum(int(each.read_text().split()[0]) for each in threads))
        print(f"\nWatching 64 jobs takes {(nanoseconds[1] - nanoseconds[0]) / 10e9:.2%} of a core.")

    def replayed(self) -> None:
        """Two recordings as processes that sleep, a tenth as long and a quarter as large."""
        heading("Recording", "Real, first / learned", "Simulated over real")
        for name, limit_mib in (("opencv", 640), ("llvm", 640)):
            jobs = json.loads((ROOT / f"misc/bench/corpus/{name}.json").read_text())["jobs"]
            names = {job["output"]: f"{i}.o" for i, job in enumerate(jobs)}
            folder = self.manifest(name, [])
            with (folder / "build.ninja").open("a") as manifest:
                for job in jobs:
                    curve = [(round(time / 10, 3), mib / 4) for time, mib in job["curve"]]
                    source = "-c a.cpp" if job["output"].endswith(".o") else "a.o"
                    points = ",".join(f"{time}:{mib}" for time, mib in curve)
                    job["command"] = f"./g++ {source} --curve {points} -o"
                    job["output"] = names[job["output"]]
                    job["after"] = [names[earlier] for earlier in job["after"]]
                    job |= {"curve": curve, "cores": 0, "input_bytes": 0}
                    manifest.write(f"build {job['output']}: run {' '.join(job['after'])}\n")
                    manifest.write(f"  line = {job['command']}\n")
            (folder / "jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
            simulate = f"-t simulate --recording jobs.json --json --memory {limit_mib}M"
            command = [str(self.ninja), *simulate.split(), f"--cores={SLEEPING_CORES - 2}"]
            real, ratios = [], []
            for learned in (False, True):
                real.append(self.ours(Work(folder, limit_mib), SLEEPING_CORES, learned).seconds)
                answer = subprocess.check_output(command + ["--learned"] * learned, cwd=folder)
                ratios.append(json.loads(answer)["seconds"] / real[-1])
            show(
                name, " / ".join(f"{s:.1f} s" for s in real), " / ".join(f"{r:.2f}" for r in ratios)
            )

    def survival(self) -> None:
        work = Work(self.project(), 2048)
        heading(
            "Compilers' page cache", "Stock -j2", "Ours, cold, -j64", "Evictions", "Kernel kills"
        )
        for inside in (False, True):
            place_compilers(inside)
            stock = self.theirs(work, 2)
            runs = []
            for _ in range(5):
                clean(work, self.stock, keep_log=False)
                place_compilers(inside)
                runs.append(build(work, ["cmake", "--build", ".", "-j64", "--", "-d", "memory"]))
                subprocess.run([work.folder / "app"], check=True, capture_output=True)
            show(
                "inside the limit" if inside else "outside it",
                f"{stock.seconds:.0f} s" if stock.survived else "died",
                ", ".join(f"{run.seconds:.0f} s" if run.survived else "died" for run in runs),
                sum(run.evictions for run in runs),
                sum(run.kills for run in runs),
            )


def place_compilers(inside: bool) -> None:
    """A page is charged to its first reader: drop the compilers from the cache, or read them."""
    cuda = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
    cc1plus = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    for program in [Path(cc1plus), *cuda.glob("bin/*"), *cuda.glob("nvvm/bin/*")]:
        if not program.is_file():
            continue
        with program.open("rb") as file:
            if inside:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            else:
                file.read()


TABLE: list[Callable[[Bench], None]] = [
    Bench.growers,
    Bench.spikes,
    Bench.few,
    Bench.mixed,
    Bench.lopsided,
    Bench.giants,
    Bench.tight,
    Bench.spare,
    Bench.watching,
    Bench.replayed,
]


def main() -> None:
    parts = {part.__name__: part for part in [*TABLE, Bench.survival]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--stock", type=Path, required=True, help="Ninja 1.13.2")
    parser.add_argument("--only", nargs="+", choices=parts, help="default: all but survival")
    parser.add_argument("--seed", type=int, default=1, help="of the generated builds")
    options = parser.parse_args()
    chosen = [parts[name] for name in options.only] if options.only else TABLE
    if chosen != [Bench.survival]:
        columns = "Evictions", "CPU redone", "Over the lower bound", "Kernel kills"
        heading("Work", "Stock", "First build", "Learned", *columns)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.ninja.resolve(), options.stock.resolve(), Path(scratch), options.seed)
        for part in chosen:
            part(bench)


if __name__ == "__main__":
    main()
