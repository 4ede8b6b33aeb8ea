"""The project's own checks can fail."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.cgroups import why_no_cgroups

MISC = Path(__file__).parents[2] / "misc"
LINT = runpy.run_path(str(MISC / "lint"))


@pytest.mark.parametrize(
    ("name", "header", "allowed"),
    [
        ("src/cli/a.cc", "<unistd.h>", False),
        ("src/governor/a.h", "<sys/stat.h>", False),
        ("src/governor/a.cc", '"ninja/graph/graph.h"', False),
        ("src/platform/a_test.cc", '"../ninja/graph/graph.h"', False),
        ("src/cli/a.cc", "<getopt.h>", True),
        ("src/cli/a.cc", "<csignal>", True),
        ("src/cli/a.cc", '"ninja/graph/graph.h"', True),
        ("src/cli/a_test.cc", "<unistd.h>", True),
        ("src/platform/a.cc", "<unistd.h>", True),
    ],
)
def test_includes_keep_to_their_layers(name, header, allowed):
    assert len(list(LINT["include_faults"](name, f"#include {header}\n"))) == (not allowed)


def test_a_system_call_is_found_without_its_header(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "a.c").write_text("int chdir(), getenv(); int f() { return chdir() + getenv(); }")
    subprocess.run(["cc", "-w", "-c", "a.c"], cwd=tmp_path, check=True)
    for module in ("platform", "store"):
        subprocess.run(["ar", "rc", f"src/libheadroom_{module}.a", "a.o"], cwd=tmp_path, check=True)
    assert list(LINT["call_faults"](tmp_path)) == [
        "libheadroom_store.a: chdir() belongs in src/platform"
    ]


def report_skips(folder, *reasons, ci=""):
    tests = [f"def test_{n}(): pytest.skip({reason!r})\n" for n, reason in enumerate(reasons)]
    (folder / "test_it.py").write_text("import pytest\ndef test_ok(): pass\n" + "".join(tests))
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=it.xml"], cwd=folder, check=True)
    command = [sys.executable, MISC / "skipped.py", folder]
    done = subprocess.run(command, env={**os.environ, "CI": ci}, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_skips_are_counted_by_reason(tmp_path):
    assert report_skips(tmp_path) == (0, "")
    expected = "3 tests were skipped:\n    2  no nvcc\n    1  no zsh\n"
    assert report_skips(tmp_path, "no zsh", "no nvcc", "no nvcc", ci="true") == (0, expected)


@pytest.mark.skipif(bool(why_no_cgroups()), reason=str(why_no_cgroups()))
@pytest.mark.parametrize(("ci", "expected"), [("", 0), ("true", 1)])
def test_skipped_limit_tests_fail_ci_where_cgroups_are_offered(tmp_path, ci, expected):
    status, output = report_skips(tmp_path, "cannot make a memory cgroup: no tools", ci=ci)
    assert status == expected
    assert "COULD NOT RUN" in output
