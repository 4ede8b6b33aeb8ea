"""misc/demo shows parking where it can, and says why where it cannot."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cgroups import why_no_cgroups

DEMO = Path(__file__).parents[2] / "misc/demo.py"

pytestmark = pytest.mark.slow
needs_cgroups = pytest.mark.skipif(bool(why_no_cgroups()), reason=str(why_no_cgroups()))


def run_demo(ninja, under=()):
    done = subprocess.run([*under, sys.executable, DEMO, ninja], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "byte for byte" in done.stdout
    return done.stdout


@needs_cgroups
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core runs one compiler")
def test_stock_ninja_fails_and_ours_parks_a_compiler(ninja, stock, real_disk, monkeypatch):
    monkeypatch.setenv("PATH", str(stock.parent), prepend=os.pathsep)
    # As in misc/demo, the same process has first run a child far larger than these compilers.
    after_bootstrap = ["sh", "-c", '"$1" -c "bytes(1) * (700 << 20)" && exec "$@"', "sh"]
    _, _, of_stock, ours, report = run_demo(ninja, under=after_bootstrap).split("\n== ")
    assert of_stock.startswith("Stock Ninja 1.13.2")
    assert re.search("ended with status [1-9]|had not finished", of_stock)
    assert re.search(r"(?s)park (part\d\.o)\n.*bring back \1", ours)
    assert "the kernel killed: 0." in ours
    assert "no work redone" in report


@needs_cgroups
def test_without_ptrace_it_finishes_and_says_why_nothing_was_parked(ninja, confine):
    output = run_demo(ninja, under=[confine, "no-ptrace"])
    assert "Parking is not possible: ptrace is refused" in output
    assert ": park " not in output


def test_without_cgroups_or_stock_ninja_it_keeps_to_a_budget(ninja, tmp_path, need):
    need("c++", "as", "ld")
    for program in ("c++", "as", "ld"):
        (tmp_path / program).symlink_to(os.path.realpath(shutil.which(program)))
    output = run_demo(ninja, under=["env", f"PATH={tmp_path}", "CXX=c++"])
    assert "for want of a stock Ninja" in output
    assert "No build can be shown being killed here" in output
    assert re.search(r"Limit: +\d+ MiB \(--memory\)", output)
