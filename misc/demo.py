"""The build that misc/demo shows."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support.cgroups import Cgroup, why_no_cgroups  # noqa: E402

LIMIT_MIB = 768
FILES = 10
PATIENCE_SECONDS = 45
BUILD = [str(ROOT / "ninja"), "-j64"]

# Ordinary C++ that takes a compiler a few seconds and a few hundred MiB.
PART = """
#include <regex>
int Part@(const char* text) { return std::regex_search(text, std::regex("@")); }
"""
RULES = """
rule cxx
  command = $cxx -c $in -o $out
  description = CXX $out
rule link
  command = $cxx $in -o $out
  description = LINK $out
"""


def write_project() -> None:
    parts = range(FILES)
    for i in parts:
        Path(f"part{i}.cc").write_text(PART.replace("@", str(i)))
    declarations = "".join(f"int Part{i}(const char*);\n" for i in parts)
    total = " + ".join(f'Part{i}("{i}")' for i in parts)
    Path("main.cc").write_text(f"{declarations}int main() {{ return {total} != {FILES}; }}\n")
    names = [*(f"part{i}" for i in parts), "main"]
    Path("build.ninja").write_text(
        f"cxx = {os.environ.get('CXX') or 'c++'} -std=c++20 -O1{RULES}"
        + "".join(f"build {name}.o: cxx {name}.cc\n" for name in names)
        + f"build app: link {' '.join(f'{name}.o' for name in names)}\n"
    )


def announce(title: str, command: list[str]) -> None:
    print(f"\n== {title}\n$ {shlex.join(['ninja', *command[1:]])}", flush=True)


def show_failure() -> None:
    command = [*BUILD, "--memory=off"]
    announce(f"In a {LIMIT_MIB} MiB cgroup, scheduling as stock Ninja does", command)
    with tempfile.TemporaryFile("w+") as output, Cgroup(LIMIT_MIB) as limit:
        process = subprocess.Popen(limit.wrap(command), stdout=output, stderr=output)
        try:
            verdict = f"It ended with status {process.wait(PATIENCE_SECONDS)}"
        except subprocess.TimeoutExpired:
            verdict = f"It had not finished after {PATIENCE_SECONDS} s, and was stopped"
        output.seek(0)
        print(*re.findall(r"(?m)^(?:FAILED|ninja):.*\n", output.read()), sep="", end="")
        print(f"{verdict}; the kernel killed {limit.oom_kills()} compilers.")
    process.wait()
    subprocess.run([BUILD[0], "-t", "clean"], stdout=subprocess.DEVNULL, check=True)
    Path(".ninja_log").unlink(missing_ok=True)


def show_success(command: list[str]) -> None:
    start = time.monotonic()
    if subprocess.run(command).returncode or subprocess.run(["./app"]).returncode:
        sys.exit("The demonstration failed.")
    print(f"It finished in {time.monotonic() - start:.0f} s, and the program runs.")


def main() -> None:
    write_project()
    if reason := why_no_cgroups():
        print(f"\nUsing a budget instead of a limit that the kernel enforces ({reason}).")
        command = [*BUILD, f"--memory={LIMIT_MIB}M"]
        announce(f"{FILES} heavy C++ files, with no idea yet of their sizes", command)
        show_success(command)
    else:
        show_failure()
        announce("The same, with no setting and no idea yet of the jobs' sizes", BUILD)
        with Cgroup(LIMIT_MIB) as limit:
            show_success(limit.wrap(BUILD))
            print(f"The kernel killed {limit.oom_kills()} compilers.")
    report = [BUILD[0], "-t", "memory"]
    announce("What it has learned for next time", report)
    subprocess.run(report, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="headroom-demo-") as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch  # So that every demonstration starts cold.
        main()
