#!/usr/bin/env python3
"""Builds vLLM's main CUDA extension through its own CMake files, at MAX_JOBS=64 in 8 GiB.

Run it with a Python that has the torch which vLLM asks for, and CMake 3.26 or later on PATH. The
projects that vLLM would download are left out. A build that was interrupted goes on where it was.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.cgroups import Cgroup  # noqa: E402

JOBS, LIMIT_MIB = 64, 8192
TARGET = "_C_stable_libtorch"


def configure(options: argparse.Namespace, build: Path) -> None:
    """As its setup.py does."""
    source, cutlass = options.work / "source", options.work / "cutlass"
    if not source.exists():
        for part in ("cmake", "csrc"):
            shutil.copytree(options.vllm / part, source / part)
        for download in source.glob("cmake/external_projects/*.cmake"):
            download.write_text("")
        # Only those downloads need GCC 13.
        text = (options.vllm / "CMakeLists.txt").read_text()
        (source / "CMakeLists.txt").write_text(
            re.sub('VERSION_LESS "13"', 'VERSION_LESS "12"', text)
        )
        cutlass.mkdir()
        (cutlass / "CMakeLists.txt").write_text(
            f'set(CUTLASS_INCLUDE_DIR "{options.cutlass.resolve()}" CACHE PATH "")\n'
        )
    settings = {
        "CMAKE_BUILD_TYPE": "RelWithDebInfo",
        "CMAKE_MAKE_PROGRAM": options.stock,
        "CMAKE_JOB_POOL_COMPILE": "compile",
        "CMAKE_JOB_POOLS": f"compile={JOBS}",
        "NVCC_THREADS": 1,
        "FETCHCONTENT_BASE_DIR": build / "deps",
        "VLLM_CUTLASS_SRC_DIR": cutlass,
        "VLLM_PYTHON_EXECUTABLE": sys.executable,
    }
    subprocess.run(
        ["cmake", "-GNinja", source, f"-B{build}", *(f"-D{k}={v}" for k, v in settings.items())],
        env=os.environ | {"TORCH_CUDA_ARCH_LIST": options.architecture},
        check=True,
    )


def run(ninja: Path, build: Path, architecture: str) -> None:
    """Gives up at the first kernel kill."""
    virtual = "compute_" + architecture.replace(".", "")
    environment = os.environ | {
        "XDG_CACHE_HOME": str(build / "cache"),
        "TMPDIR": str(build),
        # Keeps the PTX, so that the result can be checked on any later GPU.
        "NVCC_APPEND_FLAGS": f"-gencode arch={virtual},code={virtual}",
    }
    with Cgroup(LIMIT_MIB) as limit:
        began, cpu_before = time.monotonic(), sum(os.times()[2:4])
        process = subprocess.Popen(
            limit.wrap([ninja, "-C", build, f"-j{JOBS}", TARGET]), env=environment
        )
        while process.poll() is None and not limit.oom_kills():
            time.sleep(0.5)
        seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - cpu_before
        print(f"{ninja}: status {process.poll()}, {limit.oom_kills()} kernel kills")
        print(f"{seconds:.0f} s, and {cpu:.0f} s of CPU")
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vllm", type=Path, help="its unpacked sdist")
    parser.add_argument("cutlass", type=Path, help="a folder with CUTLASS's headers")
    parser.add_argument("--architecture", default="7.5")
    parser.add_argument("--only", choices=("stock", "ours"))
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--stock", type=Path, default=ROOT / "build-tools/stock/bin/ninja")
    parser.add_argument("--work", type=Path, default=ROOT / "build-vllm")
    options = parser.parse_args()
    options.work = options.work.resolve()
    for name, ninja in (("stock", options.stock), ("ours", options.ninja)):
        if options.only in (None, name):
            build = options.work / name
            if not (build / "build.ninja").exists():
                configure(options, build)
            run(ninja, build, options.architecture)
    if options.only != "stock":
        environment = os.environ | {"XDG_CACHE_HOME": str(options.work / "ours/cache")}
        subprocess.run([options.ninja.with_name("headroom"), "report"], env=environment, check=True)


if __name__ == "__main__":
    main()
