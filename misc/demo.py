"""The build that misc/demo shows. Its argument is our ninja, which has `headroom` beside it."""

from __future__ import annotations

import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.cgroups import Cgroup, why_no_cgroups

FILES = 4
LIMIT_IN_COMPILERS = 1.5  # One fits, and two do not.
PATIENCE_SECONDS = 45  # At the limit a build may thrash instead of being killed.

# Ordinary C++ that takes a compiler a few seconds and about 200 MiB.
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


def enter_new_project(folder: Path) -> None:
    folder.mkdir()
    os.chdir(folder)
    os.environ["XDG_CACHE_HOME"] = str(folder)  # So that no build learns from another.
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


def say(title: str) -> None:
    print(f"\n== {title}")


def find_stock(ninja: Path) -> tuple[str, list[str]]:
    """What to call the ninja that ours is compared with, and its command."""
    if path := shutil.which("ninja"):
        version = subprocess.check_output([path, "--version"], text=True).strip()
        if "headroom" not in version:
            return f"Stock Ninja {version}", [os.path.abspath(path)]
    return "Headroom with --memory=off, for want of a stock Ninja,", [str(ninja), "--memory=off"]


def show_one_at_a_time(stock: list[str]) -> int:
    """Returns the size of the largest compiler, in MiB."""
    start = time.monotonic()
    # This child's usage alone: that of all our children includes the bootstrap's compilers.
    _, status, usage = os.wait4(os.posix_spawn(stock[0], [*stock, "-j1"], os.environ), 0)
    if status:
        sys.exit("The demonstration failed: its project does not compile here.")
    size = usage.ru_maxrss // 1024
    print(f"It took {time.monotonic() - start:.0f} s, and a compiler takes {size} MiB.")
    return size


def show_stock_in_limit(stock: list[str], limit_mib: int) -> None:
    with tempfile.TemporaryFile("w+") as output, Cgroup(limit_mib) as limit:
        process = subprocess.Popen(limit.wrap([*stock, "-j64"]), stdout=output, stderr=output)
        try:
            verdict = f"It ended with status {process.wait(PATIENCE_SECONDS)}"
        except subprocess.TimeoutExpired:
            verdict = f"It had not finished after {PATIENCE_SECONDS} s, and was stopped"
        output.seek(0)
        print(*re.findall(r"(?m)^(?:FAILED|ninja:|.*Killed).*\n", output.read()), sep="", end="")
        print(f"{verdict}. Processes that the kernel killed: {limit.oom_kills()}.")
    if process.wait() == 0:
        sys.exit("The demonstration failed: the build fits in the limit without Headroom.")


def why_no_parking(headroom: Path) -> str:
    answer = subprocess.run([headroom, "doctor", "--json"], stdout=subprocess.PIPE).stdout
    return str(json.loads(answer)["parking_trouble"])


def show_headroom(headroom: Path, command: list[str]) -> None:
    """Shows the build's own lines, and of its decisions each turn in a job's fate."""
    steps = "start|evict|park|bring back"
    if reason := why_no_parking(headroom):
        print(f"Parking is {reason}. So jobs are held back, or evicted and run again.")
        steps = "start|evict"  # It still decides to park, and is refused.
    start = time.monotonic()
    last_steps: dict[str, str] = {}
    with subprocess.Popen(
        [*command, "-d", "memory"], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        for line in process.stdout or ():
            if found := re.match(rf"ninja memory: ({steps}) (\S+):", line):
                step, job = found.groups()
                if last_steps.get(job) != step:
                    print(f"    {time.monotonic() - start:4.1f} s: {step} {job}")
                last_steps[job] = step
            elif not line.startswith("ninja memory: "):
                print(line, end="", flush=True)
    if process.returncode:
        sys.exit("The demonstration failed: the build did not finish.")


def show_result(headroom: Path, expected: bytes) -> None:
    subprocess.run([headroom, "report"], check=True)
    if Path("app").read_bytes() != expected or subprocess.run(["./app"]).returncode:
        sys.exit("The demonstration failed: the program is not the one that -j1 built.")
    print("\nThe program runs, and is byte for byte the one that -j1 built.")


def main(ninja: Path, scratch: Path) -> None:
    headroom = ninja.with_name("headroom")
    stock_name, stock = find_stock(ninja)
    say(f"{stock_name} builds {FILES} heavy C++ files at -j1, with no limit")
    enter_new_project(scratch / "serial")
    limit_mib = 16 * math.ceil(show_one_at_a_time(stock) * LIMIT_IN_COMPILERS / 16)
    expected = Path("app").read_bytes()

    if reason := why_no_cgroups():
        print(f"\nNo build can be shown being killed here ({reason}).")
        say(f"Headroom builds them at -j64 with --memory={limit_mib}M, knowing no sizes")
        enter_new_project(scratch / "headroom")
        show_headroom(headroom, [str(ninja), "-j64", f"--memory={limit_mib}M"])
    else:
        say(f"{stock_name} builds them at -j64 in a limit of {limit_mib} MiB")
        enter_new_project(scratch / "stock")
        show_stock_in_limit(stock, limit_mib)
        say("Headroom does the same, with no setting and knowing no sizes")
        enter_new_project(scratch / "headroom")
        with Cgroup(limit_mib) as limit:
            show_headroom(headroom, limit.wrap([ninja, "-j64"]))
            print(f"It finished. Processes that the kernel killed: {limit.oom_kills()}.")

    say("headroom report")
    show_result(headroom, expected)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: demo.py NINJA")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.environ["CCACHE_DISABLE"] = "1"  # A cache would leave the later builds nothing to compile.
    with tempfile.TemporaryDirectory(prefix="headroom-demo-") as scratch:
        main(Path(sys.argv[1]).absolute(), Path(scratch))
