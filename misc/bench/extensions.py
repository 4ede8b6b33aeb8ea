#!/usr/bin/env python3
"""Builds real PyTorch extensions with pip in a memory limit, with our ninja and with stock Ninja.

Run it with a Python that has torch for CUDA, setuptools, wheel and pip; nvcc must be installed,
and memory cgroups within reach. No GPU is needed. Every build is cold.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.cgroups import Cgroup, why_no_cgroups  # noqa: E402

PIP = [sys.executable, "-m", "pip"]
AS_IS = ["--no-deps", "--no-build-isolation"]
ARCHITECTURE = ["-gencode", "arch=compute_80,code=sm_80"]
TOO_MANY_JOBS = 64
PATIENCE = 3  # A stock build that takes this many times as long as ours is taken to hang.

# The flags are those of flash-attention's own setup.py.
FLASH_SETUP = f"""
from pathlib import Path
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

kernels = [
    f"csrc/flash_attn/src/flash_fwd_hdim{{size}}_{{kind}}_causal_sm80.cu"
    for size in (32, 64) for kind in ("fp16", "bf16")
]
flags = '''
    -O3 -std=c++17 -U__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_CONVERSIONS__
    -U__CUDA_NO_HALF2_OPERATORS__ -U__CUDA_NO_BFLOAT16_CONVERSIONS__ --expt-relaxed-constexpr
    --expt-extended-lambda --use_fast_math --threads 4
'''.split() + {ARCHITECTURE}
folders = [Path("csrc", d).resolve() for d in ("flash_attn", "flash_attn/src", "cutlass/include")]
extension = CUDAExtension(
    "flash_kernels", kernels, include_dirs=folders, extra_compile_args={{"nvcc": flags}}
)
setup(name="flash_kernels", packages=[], ext_modules=[extension],
      cmdclass={{"build_ext": BuildExtension}})
"""


def prepare_causal_conv1d(source: Path, tree: Path) -> None:
    """The whole package, for one GPU architecture where its setup.py insists on nine."""
    shutil.copytree(source, tree)
    setup = tree / "setup.py"
    setup.write_text(setup.read_text().replace("+ cc_flag", f"+ {ARCHITECTURE}"))


def prepare_flash_attention(source: Path, tree: Path) -> None:
    """Four of its kernels, for one GPU architecture."""
    tree.mkdir()
    (tree / "csrc").symlink_to(source / "csrc")
    (tree / "setup.py").write_text(FLASH_SETUP)


@dataclass
class Workload:
    version: str
    limit_mib: int
    prepare: Callable[[Path, Path], None]


WORKLOADS = {
    "causal-conv1d": Workload("1.5.3.post1", 2304, prepare_causal_conv1d),
    "flash-attn": Workload("2.8.3.post2", 8192, prepare_flash_attention),
}


@dataclass
class Outcome:
    seconds: float
    failure: str | None
    remarks: list[str]  # What ninja said about memory.


def fetch(name: str, work: Path) -> Path:
    version = WORKLOADS[name].version
    source = work / f"{name.replace('-', '_')}-{version}"
    if not source.is_dir():
        download = ["download", "--quiet", *AS_IS, "--no-binary", name, f"{name}=={version}"]
        subprocess.run([*PIP, *download], cwd=work, check=True)
        subprocess.run(["tar", "-xf", f"{source}.tar.gz"], cwd=work, check=True)
    return source


def watch(process: subprocess.Popen[bytes], limit: Cgroup, deadline: float) -> str | None:
    """Returns why the build failed, as soon as that is known."""
    while process.poll() is None and not limit.oom_kills() and time.monotonic() < deadline:
        time.sleep(0.1)
    if limit.oom_kills():
        return "killed for memory"
    if process.returncode is None:
        return "hung"
    return f"status {process.returncode}" if process.returncode else None


def build(name: str, work: Path, ninja: Path, jobs: int, limit_mib: int, timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory(dir=work) as scratch, Cgroup(limit_mib) as limit:
        tree, log = Path(scratch, "tree"), work / "last-build.log"
        WORKLOADS[name].prepare(fetch(name, work), tree)
        Path(scratch, "ninja").symlink_to(ninja.resolve())
        environment = os.environ | {
            "PATH": f"{scratch}:{os.environ['PATH']}",
            "MAX_JOBS": str(jobs),
            "CAUSAL_CONV1D_FORCE_BUILD": "TRUE",
            "TMPDIR": scratch,
            "XDG_CACHE_HOME": scratch,
        }
        command = limit.wrap([*PIP, "wheel", "--verbose", *AS_IS, "--wheel-dir", scratch, tree])
        start = time.monotonic()
        with log.open("wb") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        failure = watch(process, limit, start + timeout)
        seconds = time.monotonic() - start
    process.wait()
    lines = map(str.strip, log.read_text(errors="replace").splitlines())
    return Outcome(seconds, failure, [line for line in lines if line.startswith("ninja: ")])


def compare(name: str, options: argparse.Namespace) -> bool:
    limit_mib = options.limit or WORKLOADS[name].limit_mib
    print(f"{name} {WORKLOADS[name].version} in {limit_mib} MiB", flush=True)

    def attempt(label: str, ninja: Path, jobs: int, timeout: float) -> Outcome:
        outcome = build(name, options.work, ninja, jobs, limit_mib, timeout)
        result = f"{outcome.seconds:5.0f} s  {outcome.failure or 'built'}"
        print(f"  {label:8} MAX_JOBS={jobs:<3}{result}", *outcome.remarks, sep="\n    ", flush=True)
        return outcome

    ours = attempt("headroom", options.ninja, TOO_MANY_JOBS, float("inf"))
    if ours.failure:
        print(f"  see {options.work / 'last-build.log'}")
        return False
    # Either workload has four jobs, and jobs beyond the cores cannot make a build faster.
    for jobs in (TOO_MANY_JOBS, *range(min(len(os.sched_getaffinity(0)), 3), 0, -1)):
        stock = attempt("stock", options.stock, jobs, PATIENCE * ours.seconds)
        if not stock.failure:
            print(f"  ours takes {ours.seconds / stock.seconds:.2f} times stock's best")
            break
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS)
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--stock", type=Path, default=ROOT / "build-tools/stock/bin/ninja")
    parser.add_argument("--limit", type=int, metavar="MIB", help="instead of the workload's own")
    parser.add_argument("--work", type=Path, default=ROOT / "build-extensions", help="kept sources")
    options = parser.parse_args()
    for program in (options.ninja, options.stock):
        if not program.is_file():
            parser.error(f"{program} is missing")
    if reason := why_no_cgroups():
        sys.exit(reason)
    options.work = options.work.resolve()
    options.work.mkdir(exist_ok=True)
    results = [compare(name, options) for name in ([options.only] if options.only else WORKLOADS)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
