#!/usr/bin/env python3
"""Records the builds in corpus/ again: record_corpus.py FOLDER NAME...

FOLDER holds each project's unpacked source under the name that PROJECTS gives, and gets the build
trees. It needs cmake, ninja, g++ and nvcc. Jobs run one at a time, and a curve goes by the job's
own CPU time, so the machine may be busy.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass, field
from pathlib import Path

Curve = list[tuple[float, float]]
TICKS = os.sysconf("SC_CLK_TCK")
PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20


@dataclass
class Project:
    about: str
    source: str
    options: str  # For CMake.
    targets: str
    # If set, only compiles drawn by a hash of their names, up to this much CPU time.
    sample_seconds: int | None = None
    # A setup.py needs a whole PyTorch. Its headers, in torch/include, are enough for the compiles,
    # so we write their manifest: for these sources, with `options` as the flags.
    sources: str = ""


PROJECTS = {
    "llvm": Project(
        "LLVM 15.0.6, Debug: llvm-tblgen, FileCheck, yaml-bench, split-file, not and count",
        "llvm-toolchain-15/llvm",
        "-DCMAKE_BUILD_TYPE=Debug -DLLVM_TARGETS_TO_BUILD=X86 -DLLVM_INCLUDE_BENCHMARKS=OFF"
        " -DLLVM_INCLUDE_TESTS=OFF -DLLVM_INCLUDE_EXAMPLES=OFF -DLLVM_ENABLE_BINDINGS=OFF",
        "llvm-tblgen FileCheck yaml-bench split-file not count",
    ),
    "opencv": Project(
        "OpenCV 4.6.0, Release, no CPU dispatch: the core and imgproc libraries",
        "opencv",
        "-DCMAKE_BUILD_TYPE=Release -DBUILD_LIST=core,imgproc -DCPU_DISPATCH= -DBUILD_TESTS=OFF"
        " -DBUILD_PERF_TESTS=OFF -DBUILD_JAVA=OFF -DBUILD_opencv_apps=OFF -DENABLE_CCACHE=OFF "
        + re.sub(
            r"\w+",
            r"-DWITH_\g<0>=OFF",
            "IPP ITT OPENCL ADE PROTOBUF QUIRC OPENEXR JASPER OPENJPEG WEBP TIFF JPEG PNG LAPACK"
            " VTK GTK FFMPEG GSTREAMER",
        ),
        "opencv_imgproc",
    ),
    "duckdb": Project(
        "DuckDB 2.0.1, Release, unity files: the static library",
        "duckdb/external/duckdb",
        "-DCMAKE_BUILD_TYPE=Release -DBUILD_UNITTESTS=OFF -DBUILD_SHELL=OFF"
        " -DCMAKE_CXX_COMPILER_LAUNCHER= -DCMAKE_C_COMPILER_LAUNCHER="
        " -DOVERRIDE_GIT_DESCRIBE=v2.0.1",
        "duckdb_static",
        380,
    ),
    "llama-cpp": Project(
        "llama.cpp of llama-cpp-python 0.3.38, Release, CUDA for sm_80: the llama library",
        "llama-cpp-python/vendor/llama.cpp",
        "-DCMAKE_BUILD_TYPE=Release -DGGML_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=80-real"
        " -DGGML_NATIVE=OFF -DGGML_CCACHE=OFF -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TESTS=OFF"
        " -DLLAMA_BUILD_TOOLS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_SERVER=OFF"
        " -DLLAMA_BUILD_APP=OFF",
        "llama",
        380,
    ),
    "xgboost": Project(
        "XGBoost 3.2.0, Release, CUDA for sm_80: the library",
        "xgboost/cpp_src",
        "-DCMAKE_BUILD_TYPE=Release -DUSE_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=80-real",
        "xgboost",
        380,
    ),
    "capnproto": Project(
        "Cap'n Proto 0.9.2, RelWithDebInfo, whole: the libraries, the tools and the tests",
        "capnproto",
        "-DCMAKE_BUILD_TYPE=RelWithDebInfo -DBUILD_TESTING=ON -DWITH_OPENSSL=OFF",
        "all",
    ),
    "flash-attn": Project(
        "flash-attn 2.8.3.post2, CUDA for sm_80: the kernels",
        "flash-attn",
        "-I{0}/csrc/flash_attn -I{0}/csrc/flash_attn/src -I{0}/csrc/cutlass/include"
        " --expt-extended-lambda --use_fast_math",
        "all",
        480,
        sources="csrc/flash_attn/src/*.cu",
    ),
    **{
        name: Project(
            f"{name} {version}, CUDA for sm_80: every compile of its PyTorch extensions",
            name,
            "-I{0}/csrc -DWITH_PYTHON -DWITH_CUDA -DAT_PARALLEL_OPENMP",
            "all",
            sources="csrc/**/*.c[pu]*",
        )
        for name, version in (("torch-cluster", "1.6.3"), ("torch-scatter", "2.1.2"))
    },
}

EXTENSION_RULES = """flags = {flags} -O3 -std=c++20 -DC10_CUDA_NO_CMAKE_CONFIGURE_FILE $
    -I../torch/include -I../torch/include/torch/csrc/api/include -I{python} -I{cuda}/include
rule cpp
  command = c++ $flags -fPIC -fopenmp -c $in -o $out
rule cu
  command = nvcc $flags --compiler-options -fPIC --expt-relaxed-constexpr $
    -D__CUDA_NO_HALF_OPERATORS__ -D__CUDA_NO_HALF_CONVERSIONS__ -D__CUDA_NO_HALF2_OPERATORS__ $
    -D__CUDA_NO_BFLOAT16_CONVERSIONS__ $
    -gencode arch=compute_80,code=sm_80 -c $in -o $out
"""


@dataclass
class Edge:
    command: str = ""  # Empty for a phony edge.
    explicit: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)


def configure(name: str, source: Path, build: Path) -> None:
    project = PROJECTS[name]
    if not project.sources:
        command = ["cmake", "-GNinja", f"-S{source}", f"-B{build}", *project.options.split()]
        subprocess.run(command, check=True)
        return
    files = [file for file in sorted(source.glob(project.sources)) if file.suffix != ".cuh"]
    rules = EXTENSION_RULES.format(
        flags=project.options.format(source),
        python=sysconfig.get_path("include"),
        cuda=Path(shutil.which("nvcc") or "").resolve().parents[1],
    )
    build.mkdir(exist_ok=True)
    (build / "build.ninja").write_text(
        rules
        + "".join(f"build {file.stem}.o: {file.suffix[1:]} {file}\n" for file in files)
        + f"build all: phony {' '.join(file.stem + '.o' for file in files)}\n"
    )


def read_edges(build: Path, targets: list[str]) -> dict[str, Edge]:
    """What the targets need, by output, in the manifest's order."""

    def tool(*arguments: str) -> str:
        return subprocess.check_output(["ninja", "-t", *arguments], cwd=build, text=True)

    edges: dict[str, Edge] = {}
    asked = set(targets)
    while targets:
        found = set()
        for node in re.split(r"^(?=\S)", tool("query", *targets), flags=re.MULTILINE):
            head, _, rest = node.partition(":\n  input: ")
            if rest:
                lines = [line.strip() for line in rest.split("  outputs:")[0].splitlines()[1:]]
                inputs = [line.lstrip("| ") for line in lines]
                edges[head] = Edge("", [line for line in lines if line[0] != "|"], inputs)
                found.update(inputs)
        targets = sorted(found - asked)
        asked |= found
    ordered = {}
    for entry in json.loads(tool("compdb")):
        if entry["output"] in edges:
            ordered[entry["output"]] = edges[entry["output"]]
            ordered[entry["output"]].command = entry["command"]
    return ordered | edges


def jobs_before(edges: dict[str, Edge], output: str) -> set[str]:
    before: set[str] = set()
    for name in edges[output].inputs:
        if name in edges:
            before |= {name} if edges[name].command else jobs_before(edges, name)
    return before


def measure(command: str, build: Path) -> Curve:
    """Samples the CPU time and anonymous memory of the command's process group."""
    others = set(os.listdir("/proc"))
    job = subprocess.Popen(command, shell=True, cwd=build, process_group=0)
    curve = [(0.0, 0.0)]
    while True:
        time.sleep(0.03 if curve[-1][0] < 2 else 0.08)
        ended, status, usage = os.wait4(job.pid, os.WNOHANG)
        if ended:
            break
        ticks = pages = 0
        for pid in filter(str.isdigit, set(os.listdir("/proc")) - others):
            try:
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                if int(fields[2]) != job.pid:
                    others.add(pid)
                    continue
                resident, shared = Path(f"/proc/{pid}/statm").read_text().split()[1:3]
            except (OSError, IndexError):
                continue  # It has just ended.
            ticks += sum(map(int, fields[11:15]))
            pages += int(resident) - int(shared)
        if ticks / TICKS > curve[-1][0]:
            curve.append((ticks / TICKS, pages * PAGE_MIB))
    job.returncode = os.waitstatus_to_exitcode(status)
    if job.returncode != 0:
        sys.exit(f"failed: {command}")
    curve.append((max(usage.ru_utime + usage.ru_stime, curve[-1][0] + 0.01), curve[-1][1]))
    return curve


def simplify(curve: Curve) -> Curve:
    """Keeps the peak, and the points without which the line would be off by 1.5% of it."""
    top = max(range(len(curve)), key=lambda i: curve[i][1])

    def between(first: int, last: int) -> set[int]:
        (t0, m0), (t1, m1) = curve[first], curve[last]
        errors = [
            (abs(curve[i][1] - m0 - (m1 - m0) * (curve[i][0] - t0) / (t1 - t0)), i)
            for i in range(first + 1, last)
        ]
        error, worst = max(errors, default=(0.0, first))
        if error <= max(0.015 * curve[top][1], 1):
            return {first, last}
        return between(first, worst) | between(worst, last)

    kept = sorted(between(0, top) | between(top, len(curve) - 1))
    return [(round(curve[i][0], 2), round(curve[i][1])) for i in kept]


def record(folder: Path, name: str) -> None:
    project = PROJECTS[name]
    build = folder / f"build-{name}"
    if not (build / "build.ninja").exists():
        configure(name, folder / project.source, build)
    edges = read_edges(build, project.targets.split())
    wanted = [output for output, edge in edges.items() if edge.command]
    about = project.about
    if project.sample_seconds:
        wanted = [output for output in wanted if output.endswith(".o")]
        wanted.sort(key=lambda output: hashlib.sha256(output.encode()).digest())

    # An interrupted run goes on from here.
    progress = build / "recorded.json"
    jobs = json.loads(progress.read_text()) if progress.exists() else {}

    def run(output: str) -> None:
        if output in jobs:
            return
        edge, after = edges[output], sorted(jobs_before(edges, output))
        for earlier in after:
            run(earlier)
        (build / output).parent.mkdir(parents=True, exist_ok=True)
        curve = simplify(measure(edge.command, build))
        inputs = [build / path for path in edge.explicit]
        size = sum(path.stat().st_size for path in inputs if path.is_file())
        job = {"output": output, "command": edge.command, "after": after, "curve": curve}
        jobs[output] = {**job, "input_bytes": size}
        progress.write_text(json.dumps(jobs))

    for done, output in enumerate(wanted):
        spent = sum(job["curve"][-1][0] for job in jobs.values())
        if project.sample_seconds and spent > project.sample_seconds and output not in jobs:
            about += f", {done} of {len(wanted)} compiles"
            break
        run(output)
    lines = ",\n".join(json.dumps(jobs[output]) for output in edges if output in jobs)
    lines = lines.replace(f"{build}/", "").replace(str(build), ".").replace(f"{folder}/", "../")
    lines = lines.replace(sysconfig.get_path("include"), "../python/include")
    text = f'{{"version": 1, "about": {json.dumps(about)}, "jobs": [\n{lines}\n]}}\n'
    (Path(__file__).parent / "corpus" / f"{name}.json").write_text(text)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(PROJECTS):
        sys.exit(f"{__doc__}\nThe names are: {' '.join(PROJECTS)}")
    for argument in sys.argv[2:]:
        record(Path(sys.argv[1]).resolve(), argument)
