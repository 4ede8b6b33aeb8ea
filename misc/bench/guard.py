#!/usr/bin/env python3
"""Times other tools' builds under `headroom run` against their best fixed count of jobs.

It needs a machine that is otherwise idle, the right to make memory cgroups, make, CMake, cargo,
nvcc, Eigen and a package index for setuptools. Every build is made afresh at the same path, with an
empty store, and its outputs are compared with those of a serial build.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from builds import HOPELESS_REFAULTS, ROOT
from memory import LOPSIDED, heading, show

sys.path.insert(0, str(ROOT / "tests"))
from support.cgroups import Cgroup

CORES = len(os.sched_getaffinity(0))
SHORT_BUILD, TURNS_OF_SHORT_BUILD = 30, 5  # Seconds. One run of such a build is mostly noise.
LEFT_OUT_OF_SMALL = "blocksort radix reduce scan eig qr svd typetree"

SETUP_PY = """
import glob, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class WithNvcc(build_ext):
    def build_extension(self, extension):
        (source,) = extension.sources
        targets = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 86, 90)]
        subprocess.run(["nvcc", "--threads", "4", *targets, "-Xcompiler=-fPIC", "-c", source,
                        "-o", source + ".o"], check=True)
        extension.sources, extension.extra_objects = [], [source + ".o"]
        super().build_extension(extension)

modules = [Extension(source[:-3], [source]) for source in sorted(glob.glob("*.cu"))]
setup(name="kernels", ext_modules=modules, cmdclass={"build_ext": WithNvcc})
"""

# Runs a command, and prints the processor time of its first process alone.
TIMED = """
import ctypes, os, subprocess, sys, time
process = subprocess.Popen(sys.argv[1:])
os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
clock = ctypes.c_int()
ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
print("own time", time.clock_gettime(clock.value))
sys.exit(process.wait())
"""


@dataclass
class Case:
    """The commands are for the shell, in a copy of `source`. They find their count in $JOBS."""

    name: str
    source: Path
    limit_mib: int | None
    jobs: int
    build: str
    outputs: str  # A pattern.
    prepare: str = "true"
    check: str = "true"  # Run unguarded afterwards.
    guard: list[str] = field(default_factory=list)


@dataclass
class Result:
    survived: bool
    seconds: float
    cpu: float
    kills: int
    outputs: dict[str, str]
    log: str


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def digest(path: Path) -> str:
    content = path.read_bytes()
    if path.name.endswith(".cu.o"):  # Its symbols are named after nvcc's pid.
        with tempfile.NamedTemporaryFile() as bare:
            subprocess.run(["strip", "-o", bare.name, path], check=True)
            content = Path(bare.name).read_bytes()
    return hashlib.sha256(content).hexdigest()


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.ninja: Path = options.ninja.resolve()
        self.stock: Path = options.stock.resolve()
        self.packages = [(Path(folder), int(mib)) for folder, mib in options.package]
        self.small: bool = options.small
        self.scratch = scratch
        self.guard = [str(self.ninja.with_name("headroom")), "run", "--"]

    def run(self, case: Case, jobs: int, ours: bool, learned: bool = False) -> Result:
        """Any build but ours is given up at the first kill or stall."""
        folder, store = self.scratch / "build", self.scratch / "store"
        for stale in (folder,) if learned else (folder, store):
            shutil.rmtree(stale, ignore_errors=True)
        shutil.copytree(case.source, folder, symlinks=True)
        env = {**os.environ, "JOBS": str(jobs), "XDG_CACHE_HOME": str(store)}
        env["NINJA"] = str(self.ninja if ours else self.stock)
        subprocess.run(
            case.prepare, shell=True, cwd=folder, env=env, check=True, capture_output=True
        )
        command = [*(case.guard if ours else []), "sh", "-c", case.build]
        with Cgroup(case.limit_mib) as limit, tempfile.TemporaryFile("w+") as log:
            began, cpu = time.monotonic(), children_cpu()
            process = subprocess.Popen(
                limit.wrap(command),
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            while process.poll() is None:
                time.sleep(0.02)
                refaults = limit.stat().get("workingset_refault_file", 0)
                if not ours and (limit.oom_kills() or refaults > HOPELESS_REFAULTS):
                    limit.kill_all()
            seconds, cpu = time.monotonic() - began, children_cpu() - cpu
            log.seek(0)
            survived = process.returncode == 0
            files = sorted(folder.glob(case.outputs)) if survived else []
            outputs = {str(file): digest(file) for file in files}
            result = Result(survived, seconds, cpu, limit.oom_kills(), outputs, log.read())
        if ours and not survived:
            raise SystemExit(f"{result.log}\n{case.name}: our build failed")
        if ours:
            subprocess.run(case.check, shell=True, cwd=folder, env=env, check=True)
        return result

    def compare(self, case: Case) -> None:
        unguarded = self.run(case, case.jobs, ours=False)
        fixed = {1: self.run(case, 1, ours=False)}
        if not fixed[1].outputs:
            raise SystemExit(f"{fixed[1].log}\n{case.name}: the serial build failed")
        for jobs in range(2, CORES + 2):
            if not (result := self.run(case, jobs, ours=False)).survived:
                break
            fixed[jobs] = result
        jobs, best = min(fixed.items(), key=lambda entry: entry[1].seconds)
        turns = [[best, *(self.run(case, case.jobs, True, learned) for learned in (False, True))]]
        while best.seconds < SHORT_BUILD and len(turns) < TURNS_OF_SHORT_BUILD:
            ways = [(jobs, False, False), (case.jobs, True, False), (case.jobs, True, True)]
            turns.append([self.run(case, *way) for way in ways])
        ours = [result for turn in turns for result in turn[1:]]

        def ratios(of: Callable[[Result], float]) -> list[str]:
            shares = ([of(turn[i]) / of(turn[0]) for turn in turns] for i in (1, 2))
            return [f"{statistics.median(each):.2f}" for each in shares]

        show(
            f"{case.name}, {case.limit_mib} MiB",
            f"-j{case.jobs} {'survives' if unguarded.survived else 'is killed'}",
            f"-j{jobs}, {statistics.median(turn[0].seconds for turn in turns):.1f} s",
            *ratios(lambda result: result.seconds),
            " / ".join(ratios(lambda result: result.cpu)),
            sum(result.kills for result in ours),
            "same" if all(result.outputs == fixed[1].outputs for result in ours) else "DIFFERENT",
        )

    def folder(self, name: str, files: dict[str, str]) -> Path:
        for path, text in files.items():
            (self.scratch / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name / path).write_text(text)
        return self.scratch / name

    def lopsided(self) -> None:
        source = self.scratch / "lopsided"
        left_out = [f"{name}.c*" for name in LEFT_OUT_OF_SMALL.split()] if self.small else []
        shutil.copytree(LOPSIDED, source, ignore=shutil.ignore_patterns(*left_out))
        if self.small:
            (source / "heavy/stand_in.cpp").write_text("long typetree() { return 0; }\n")
        limit = 1024 if self.small else 2048
        case = Case("The lopsided project", source, limit, 64, "make -C out -j$JOBS", "out/**/*.o")
        case.prepare = "cmake -B out -G 'Unix Makefiles'"
        case.check = "out/app > /dev/null"
        case.guard = self.guard
        self.compare(case)

    def autotools(self) -> None:
        if not self.packages:
            show("An autotools package", "not run: it needs --package")
        script = "./configure && make -j$JOBS && make check"
        for source, limit in self.packages:
            self.compare(Case(source.name, source, limit, 64, script, "**/*.o", guard=self.guard))

    def cargo(self) -> None:
        names = [f"crate{i}" for i in range(8 if self.small else 16)]
        files = {"Cargo.toml": f'[workspace]\nmembers = {names}\nresolver = "2"\n'}
        for i, name in enumerate(names):
            uses = f'crate{i - 6} = {{ path = "../crate{i - 6}" }}' if i >= 6 else ""
            files[f"{name}/Cargo.toml"] = (
                f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'
                f"[dependencies]\n{uses}\n"
            )
            files[f"{name}/src/lib.rs"] = "".join(
                "#[derive(Debug, Clone, PartialEq, PartialOrd, Hash, Default)]\n"
                f"pub struct S{n} {{ a: Vec<u32>, b: String, c: Option<[u8; {n % 32}]> }}\n"
                for n in range((100 if self.small else 400) + 50 * (i % 4))
            )
        script = "CARGO_INCREMENTAL=0 cargo build --offline -j$JOBS"
        case = Case(
            "A cargo workspace",
            self.folder("cargo", files),
            256 if self.small else 512,
            16,
            script,
            "**/*.rlib",
        )
        case.check = f"! {script} 2>&1 | grep Compiling"
        case.guard = self.guard
        self.compare(case)

    def setuptools(self) -> None:
        kernels = ["histogram"] * 3 if self.small else ["histogram", "reduce", "scan", "softmax"]
        files = {
            f"kernel{i}.cu": (LOPSIDED / f"cuda/{name}.cu").read_text()
            for i, name in enumerate(kernels)
        }
        subprocess.run([sys.executable, "-m", "venv", self.scratch / "venv"], check=True)
        pip = [str(self.scratch / "venv/bin/pip"), "--disable-pip-version-check", "-q"]
        subprocess.run([*pip, "install", "setuptools>=70.1"], check=True)
        source = self.folder("kernels", {**files, "setup.py": SETUP_PY})
        script = f"{shlex.join(pip)} wheel --no-build-isolation --no-deps ."
        case = Case("setuptools and nvcc under pip", source, 1792, 8, script, "*.cu.o")
        case.prepare = "printf '[build_ext]\\nparallel = %s\\n' $JOBS > setup.cfg"
        case.guard = self.guard
        self.compare(case)

    def make_project(self) -> dict[str, str]:
        """Light files, and some that take 200 MiB."""
        files = {source.name: source.read_text() for source in sorted(LOPSIDED.glob("light/*.cpp"))}
        for i in range(3 if self.small else 6):
            files[f"visit{i}.cpp"] = (LOPSIDED / "heavy/visit.cpp").read_text()
        objects = " ".join(name.replace(".cpp", ".o") for name in reversed(files))
        return {"Makefile": f"all: {objects}\n", **files}

    def external(self) -> None:
        lists = """cmake_minimum_required(VERSION 3.16)
            project(outer NONE)
            include(ExternalProject)
            ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR} BUILD_IN_SOURCE ON
              CONFIGURE_COMMAND "" BUILD_COMMAND make -j$ENV{JOBS} INSTALL_COMMAND "")"""
        source = self.folder("external", {**self.make_project(), "CMakeLists.txt": lists})
        case = Case("ExternalProject under ninja", source, 512, 16, '"$NINJA" -C out', "*.o")
        case.prepare = 'cmake -B out -G Ninja -DCMAKE_MAKE_PROGRAM="$NINJA"'
        self.compare(case)

    def spare(self) -> None:
        source = self.folder("spare", self.make_project())
        case = Case("", source, None, CORES + 1, "make -j$JOBS", "*.o", guard=self.guard)
        turns = [[self.run(case, case.jobs, ours) for ours in (False, True)] for _ in range(5)]
        wall = statistics.median(ours.seconds / plain.seconds for plain, ours in turns)
        cpu = statistics.median(ours.cpu / plain.cpu for plain, ours in turns)
        print(
            f"\nWith memory to spare, make takes {wall:.3f} of the time and {cpu:.3f} of the CPU."
        )

    def watching(self) -> None:
        """Our own processor time, as a share of that of all that we watch."""
        files = self.make_project()
        sources = [name for name in files if name.endswith(".cpp")]
        for i in range(8):
            edges = "".join(f"build {i}/{name}.o: cxx {name}\n" for name in sources[i % 2 :: 4])
            files[f"{i}.ninja"] = (
                f"builddir = {i}\nrule cxx\n  command = g++ -c $in -o $out\n{edges}"
            )
        files["timed.py"] = TIMED
        source = self.folder("watching", files)
        timed = [sys.executable, "timed.py"]
        ninjas = f'seq 0 7 | xargs -P8 -I@ {shlex.join(timed)} "$NINJA" -f @.ninja'
        print()
        for name, script in (("make -j16", "make -j16"), ("eight ninjas", ninjas)):
            for limit in (None, 512):
                case = Case(name, source, limit, 0, script, "*.o", guard=[*timed, *self.guard])
                result = self.run(case, 0, ours=True)
                own = sum(map(float, re.findall(r"own time (\S+)", result.log)))
                where = f"in {limit} MiB" if limit else "with memory to spare"
                print(f"{name} {where}: {own / result.cpu:.2%} of {result.cpu:.1f} s is ours.")


PARTS: list[Callable[[Bench], None]] = [
    Bench.lopsided,
    Bench.autotools,
    Bench.cargo,
    Bench.setuptools,
    Bench.external,
    Bench.spare,
    Bench.watching,
]


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--stock", type=Path, required=True, help="Ninja 1.13.2")
    parser.add_argument(
        "--package",
        nargs=2,
        action="append",
        default=[],
        metavar=("FOLDER", "MIB"),
        help="what `apt-get source` made of an autotools package, and its limit",
    )
    parser.add_argument("--small", action="store_true", help="smaller builds, in smaller limits")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    columns = "First build", "Learned", "CPU", "Kernel kills", "Outputs"
    heading("Build", "Unguarded", "Best fixed", *columns)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.only:
            parts[name](bench)


if __name__ == "__main__":
    main()
