#!/usr/bin/env python3
"""Checks on a GPU that parking nvcc leaves the right code.

`build` needs torch, nvcc and memory cgroups; `verify` needs the same torch and a GPU. They can run
on different machines, with the folder copied between them.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.cgroups import Cgroup, why_no_cgroups  # noqa: E402

NAME = "headroom_check"
# Enough for any one job, but not for two.
LIMIT_MIB = 700
TRIES = 10  # About half of the builds get by with pauses alone.
ARCHITECTURES = "7.5;8.0;8.9;9.0+PTX"
SETBACKS = {
    "a parking of nvcc": r"park \w+\.cuda\.o: ",
    "its return": r"bring back \w+\.cuda\.o: ",
}


def build(folder: Path, ninja: Path) -> None:
    if reason := why_no_cgroups():
        sys.exit(reason)
    for _ in range(TRIES):
        with ProcessPoolExecutor(1) as fresh:  # torch builds an extension only once in a process.
            fresh.submit(build_cold, folder, ninja).result()
        if all(find_setbacks(folder).values()):
            break
    check_setbacks(folder)


def build_cold(folder: Path, ninja: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    log = folder / "build.log"
    with tempfile.TemporaryDirectory() as scratch, Cgroup(LIMIT_MIB) as limit:
        # torch runs whatever `ninja` is on PATH. This one enters the limit, and keeps a log.
        wrapper = Path(scratch, "ninja")
        command = shlex.join(limit.wrap([ninja, "-d", "memory"]))
        wrapper.write_text(f'#!/bin/sh\nexec {command} "$@" >>{shlex.quote(str(log))} 2>&1\n')
        wrapper.chmod(0o755)
        os.environ.update(
            PATH=f"{scratch}:{os.environ['PATH']}",
            MAX_JOBS="64",
            TORCH_CUDA_ARCH_LIST=ARCHITECTURES,
            XDG_CACHE_HOME=scratch,
        )
        try:
            cpp_extension.load(
                NAME,
                [str(HERE / source) for source in ("operators.cpp", "scan.cu", "sort.cu")],
                build_directory=str(folder),
                is_python_module=False,
            )
        except RuntimeError:
            sys.exit(f"the build failed: see {log}")
        print(f"built in {LIMIT_MIB} MiB with {limit.oom_kills()} kills by the kernel")


def find_setbacks(folder: Path) -> dict[str, list[str]]:
    log = (folder / "build.log").read_text()
    return {
        setback: re.findall(f"(?m)^ninja memory: ({pattern}.*)", log)
        for setback, pattern in SETBACKS.items()
    }


def check_setbacks(folder: Path) -> None:
    for setback, lines in find_setbacks(folder).items():
        if not lines:
            sys.exit(f"the build did not go through {setback}, so it proves nothing")
        print(*lines, sep="\n")


def verify(folder: Path) -> None:
    check_setbacks(folder)
    torch.ops.load_library(folder / f"{NAME}.so")
    ours = getattr(torch.ops, NAME)
    torch.manual_seed(0)
    for count in (1, 1000, 3_000_001):
        reals = torch.randn(count, device="cuda")
        # Sums of small integers are exact in any order, so every comparison can be too.
        integers = torch.randint(-4, 5, (count,), device="cuda").float()
        for got, expected in (
            (ours.sort(reals), reals.sort().values),
            (ours.running_max(reals), reals.cummax(0).values),
            (ours.running_sum(integers), integers.cumsum(0)),
        ):
            torch.testing.assert_close(got, expected, rtol=0, atol=0)
    print(f"sort, running_max and running_sum equal torch's on {torch.cuda.get_device_name()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("build", "verify"))
    parser.add_argument("folder", type=Path, help="made by `build`, read by `verify`")
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    options = parser.parse_args()
    if options.step == "verify":
        verify(options.folder.resolve())
    elif options.folder.exists():
        parser.error(f"{options.folder} exists, and the build must be cold")
    else:
        build(options.folder.resolve(), options.ninja.resolve())


if __name__ == "__main__":
    main()
