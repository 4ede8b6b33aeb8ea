#!/usr/bin/env python3
"""Builds single jobs in less memory than they need, and prints the table of doc/benchmarks.md.

Each job runs once with room, which gives its peak, its time and its output. It is then built
in each limit, knowing nothing. Needs memory cgroups.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from extensions import fetch  # noqa: E402
from support.cgroups import MIB, Cgroup, why_no_cgroups  # noqa: E402
from support.real_jobs import REAL_JOBS, shell  # noqa: E402

ROOMY_MIB = 8192
PARTS = 8


def lto(compile_with: str, link_with: str, steps: int) -> Callable[[Path], str]:
    """Eight files of one very long function each."""

    def prepare(folder: Path) -> str:
        for part in range(PARTS):
            body = "".join(f"if (x) x = x * v[x + {i}] + {part};\n" for i in range(steps))
            (folder / f"part{part}.c").write_text(
                f"static volatile int v[{steps}];\nint part{part}(int x) {{ {body} return x; }}\n"
            )
        declared = "".join(f"int part{part}(int);\n" for part in range(PARTS))
        summed = " + ".join(f"part{part}(n)" for part in range(PARTS))
        (folder / "main.c").write_text(
            f"{declared}int main(int n, char** v) {{ return {summed}; }}"
        )
        shell(f"{compile_with} -c *.c", folder)
        return f"{link_with} *.o -o out"

    return prepare


def flash_attention(folder: Path) -> str:
    """With the flags of its own setup.py. Needs a Python that has torch."""
    ask = "from torch.utils.cpp_extension import include_paths; print(*include_paths())"
    torch = subprocess.check_output([sys.executable, "-c", ask], text=True).split()
    source = fetch("flash-attn", folder) / "csrc"
    folders = [source / "flash_attn", source / "flash_attn/src", source / "cutlass/include", *torch]
    halves = ["HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS"]
    flags = [*(f"-I{path}" for path in folders), *(f"-U__CUDA_NO_{name}__" for name in halves)]
    flags.append("-frandom-seed=1")  # Or names in the device code would hold nvcc's pid.
    return (
        "nvcc -O3 -std=c++20 --expt-relaxed-constexpr --expt-extended-lambda --use_fast_math "
        f"-gencode arch=compute_80,code=sm_80 {' '.join(flags)} "
        f"-c {source}/flash_attn/src/flash_fwd_hdim32_fp16_causal_sm80.cu -o out && strip out"
    )


@dataclass(frozen=True)
class Job:
    prepare: Callable[[Path], str]  # Writes the inputs, and returns the command.
    shares: Sequence[float] = (0.7,)  # Of its peak.
    limit_mib: int | None = None  # In place of those.


# "{threads}" is 1 in the roomy run, so that the peak is that of one partition.
JOBS = {
    **{name: Job(prepare) for name, (_, prepare) in REAL_JOBS.items()},
    "gcc-lto": Job(lto("gcc -flto", "gcc -flto={threads} -flto-partition=1to1", 6000), [1.5]),
    "thin-lto": Job(
        lto("clang -flto=thin", "clang -O0 -flto=thin -fuse-ld=lld -flto-jobs={threads}", 6000),
        [1.5],
    ),
    "flash-attn": Job(flash_attention, limit_mib=2560),
}


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    digest: str
    text: str


def build(ninja: Path, folder: Path, command: str, limit_mib: int, learned: bool) -> Run | None:
    (folder / "build.ninja").write_text(f"rule job\n  command = {command}\nbuild out: job\n")
    (folder / "out").unlink(missing_ok=True)
    if not learned:
        (folder / ".ninja_log").unlink(missing_ok=True)
    with Cgroup(limit_mib) as limit, tempfile.TemporaryDirectory() as store:
        began = time.monotonic()
        done = subprocess.run(
            limit.wrap([ninja, "-d", "memory"]),
            cwd=folder,
            env={**os.environ, "XDG_CACHE_HOME": store},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        seconds = time.monotonic() - began
    if done.returncode != 0:
        print(done.stdout, file=sys.stderr)
        return None
    peak = int(re.findall(r" peak=(\d+)", (folder / ".ninja_log").read_text())[-1])
    digest = hashlib.sha256((folder / "out").read_bytes()).hexdigest()
    return Run(seconds, peak / MIB, digest, done.stdout)


def measure(ninja: Path, name: str, folder: Path) -> list[float] | None:
    """Prints its rows, and returns the ratios of those spilled. None if any went wrong."""
    job = JOBS[name]
    command = job.prepare(folder)
    # Otherwise the roomy run alone would pay for reading the compiler.
    shell(f"timeout 3 {command.format(threads=1)} || true", folder)
    roomy = build(ninja, folder, command.format(threads=1), ROOMY_MIB, learned=False)
    if roomy is None:
        return None
    command = command.format(threads=PARTS)
    ratios = []
    for limit in (
        [job.limit_mib] if job.limit_mib else [int(roomy.peak_mib * s) for s in job.shares]
    ):
        cells = [name, f"{roomy.peak_mib:.0f} MiB", f"{limit} MiB", f"{roomy.seconds:.1f} s"]
        # Only where threads are the trouble does a later build do otherwise than the first.
        for learned in (False, True) if limit > roomy.peak_mib else (False,):
            run = build(ninja, folder, command, limit, learned)
            if run is None or run.digest != roomy.digest:
                print("|", " | ".join(cells), "| failed, or wrote another output |")
                return None
            attempts = run.text.count("memory: start out")
            cells.append(
                f"{run.seconds / roomy.seconds:.1f}" + f" ({attempts} runs)" * (attempts > 1)
            )
            if limit < roomy.peak_mib:
                ratios.append(run.seconds / roomy.seconds)
        print("|", " | ".join(cells), "|", flush=True)
    return ratios


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--ninja", type=Path, default=ROOT / "build" / "ninja")
    parser.add_argument("--work", default="/var/tmp", help="a folder on the disk to be measured")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    if reason := why_no_cgroups():
        sys.exit(reason)
    print("| Job | Peak | Limit | With room | First build, over that | Learned |")
    print("|---|---|---|---|---|---|")
    results = []
    for name in options.jobs or [name for name in JOBS if name != "flash-attn"]:
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            results.append(measure(options.ninja.resolve(), name, Path(folder)))
    if ratios := [ratio for result in results for ratio in result or []]:
        mean = statistics.geometric_mean(ratios)
        print(f"| Geometric mean, in less than the peak | | | | {mean:.2f} | |")
    return 1 if None in results else 0


if __name__ == "__main__":
    sys.exit(main())
