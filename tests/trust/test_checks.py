"""The project's own checks can fail."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.cgroups import why_no_cgroups

MISC = Path(__file__).parents[2] / "misc"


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
