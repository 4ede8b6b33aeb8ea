#!/usr/bin/env python3
"""Builds PyTorch's CPU libraries and Python module with its setup.py, at MAX_JOBS=64 in 3 GiB.

It takes Debian 13's source: `apt-get build-dep pytorch && apt-get source pytorch`. A build that was
interrupted goes on where it was.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.cgroups import Cgroup  # noqa: E402

JOBS, LIMIT_MIB = 64, 3072
LEFT_OUT = (
    "CUDA ROCM XPU DISTRIBUTED MKLDNN FBGEMM NNPACK XNNPACK PYTORCH_QNNPACK KINETO ITT GLOG GFLAGS"
    " CCACHE"
)
SETTINGS = {
    **{f"USE_{part}": "OFF" for part in LEFT_OUT.split()},
    "BUILD_TEST": "OFF",
    "MAX_JOBS": str(JOBS),
    # Debian's patches count on these, which its own rules set.
    "USE_SYSTEM_LIBS": "ON",
    "BLAS": "Generic",
    "GENERIC_BLAS_LIBRARIES": "blas",
    "ONNX_NAMESPACE": "onnx",
    "PYTORCH_BUILD_VERSION": "2.6.0",
    "PYTORCH_BUILD_NUMBER": "1",
    "CFLAGS": "-I/usr",
    "CXXFLAGS": "-I/usr",
}
COMPUTATION = """
import numpy, torch
torch.manual_seed(0)
x = torch.randn(256, 8, dtype=torch.float64)
y = x @ torch.arange(8.0, dtype=torch.float64) + 0.1 * torch.randn(256, dtype=torch.float64)
weights = torch.zeros(8, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.SGD([weights], lr=0.1)
for _ in range(500):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(x @ weights, y).backward()
    optimizer.step()
exact = numpy.linalg.lstsq(x.numpy(), y.numpy(), rcond=None)[0]
numpy.testing.assert_allclose(weights.detach().numpy(), exact, atol=1e-9)
print(f"torch {torch.__version__} from {torch.__file__}: gradient descent agrees with numpy")
"""


def prepare(source: Path, copy: Path) -> None:
    """As debian/rules does before it calls setup.py."""
    shutil.copytree(source, copy, symlinks=True)
    subprocess.run(
        ["flatc", "--cpp", "--gen-mutable", "--scoped-enums", "mobile_bytecode.fbs"],
        cwd=copy / "torch/csrc/jit/serialization",
        check=True,
    )


def runnable(limit: Cgroup) -> int:
    """Unlike the machine's idle time, this leaves the gaps that other programs fill."""
    count = 0
    for pid in limit.pids():
        with contextlib.suppress(OSError):
            count += Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("R")
    return count


def build(ninja: Path, folder: Path) -> bool:
    """Gives up at the first kernel kill."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/ninja").unlink(missing_ok=True)
    (folder / "bin/ninja").symlink_to(ninja.resolve())
    environment = os.environ | SETTINGS | {"XDG_CACHE_HOME": str(folder / "cache")}
    environment["PATH"] = f"{folder / 'bin'}:{environment['PATH']}"
    cores, idle = len(os.sched_getaffinity(0)), []
    with Cgroup(LIMIT_MIB) as limit:
        began = time.monotonic()
        command = limit.wrap([sys.executable, "setup.py", "build"])
        process = subprocess.Popen(command, cwd=folder / "source", env=environment)
        while process.poll() is None and not limit.oom_kills():
            time.sleep(0.5)
            idle.append(max(cores - runnable(limit), 0) / cores)
        print(f"{ninja}: status {process.poll()}, {limit.oom_kills()} kernel kills")
        print(f"{time.monotonic() - began:.0f} s, and {sum(os.times()[2:4]):.0f} s of CPU")
        print(f"It had no work for {sum(idle) / len(idle):.1%} of the cores' time")
    return process.wait() == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="what apt-get unpacked")
    parser.add_argument("--stock", type=Path, help="build with this stock Ninja instead")
    parser.add_argument("--ninja", type=Path, default=ROOT / "build/ninja")
    parser.add_argument("--work", type=Path, default=ROOT / "build-pytorch")
    options = parser.parse_args()
    folder = options.work.resolve() / ("stock" if options.stock else "ours")
    if not (folder / "source").exists():
        prepare(options.source, folder / "source")
    if not build(options.stock or options.ninja, folder):
        sys.exit(1)
    (module,) = folder.glob("source/build/lib.*")
    # Debian gives the libraries versions, and setup.py then leaves them out of the module.
    libraries = os.environ | {"LD_LIBRARY_PATH": str(folder / "source/torch/lib")}
    subprocess.run([sys.executable, "-c", COMPUTATION], cwd=module, env=libraries, check=True)
    if not options.stock:
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
        subprocess.run([options.ninja.with_name("headroom"), "report"], env=environment, check=True)


if __name__ == "__main__":
    main()
