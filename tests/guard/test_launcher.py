"""`headroom COMPILER ...` runs its compiler again if the kernel has killed it."""

import subprocess
import sys

import pytest

WARNS = "int f() { int unused; return 0; }\n"


@pytest.fixture
def launch(new_project, headroom, sabotage):
    """Runs a script in which $CC is a launched gcc, whose cc1 meets its `fate` once."""

    def run(script, fate="oom", deaths=1):
        project = new_project(200)
        (project / "a.c").write_text(WARNS)
        compiler = f"env {sabotage('cc1', fate, deaths)} {headroom} gcc"
        return project, project.spawn(["sh", "-c", script], {"CC": compiler}).finish()

    return run


def test_a_killed_compiler_is_run_again_and_its_warning_appears_once(launch):
    project, outcome = launch("$CC -Wall -c a.c && ls a.o")
    assert outcome.status == 0, outcome
    assert project.limit.oom_kills() == 1
    assert outcome.log.count("warning: unused variable") == 1
    assert "Killed" not in outcome.log


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("cat a.c | $CC -x c -c - -o a.o", {}),
        ("$CC -c a.c", {"fate": 9}),
        ("$CC -c a.c", {"deaths": 9}),
    ],
    ids=["it read a pipe", "the kernel did not do it", "it is killed every time"],
)
def test_otherwise_the_kill_is_shown(launch, script, options):
    project, outcome = launch(script, **options)
    assert outcome.status == 1, outcome
    assert outcome.log.count("Killed") == 1
    assert not (project / "a.o").exists()


def test_one_that_has_written_to_stdout_is_not_run_again(new_project, headroom):
    project = new_project(100)
    (project / "a.py").write_text("print('once', flush=True); data = b'x' * (200 << 20)")
    outcome = project.spawn([headroom, sys.executable, "a.py"]).finish()
    assert (outcome.status, outcome.log) == (-9, "once\n")


def test_a_tool_can_talk_to_its_compiler(headroom, tmp_path):
    (tmp_path / "a.c").touch()
    (tmp_path / "gcc").write_text("#!/bin/sh\necho question; read answer; echo $answer >&2; exit 3")
    (tmp_path / "gcc").chmod(0o755)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([headroom, "./gcc", "-c", "a.c"], cwd=tmp_path, **pipes) as compiler:
        assert compiler.stdout.readline() == b"question\n"
        assert compiler.communicate(b"answer\n") == (b"", b"answer\n")
    assert compiler.returncode == 3


def test_under_the_guard_it_is_one_job(guarded, headroom):
    project = guarded(300).jobs(5, before=f"env -i {headroom} ", size=100, rate=300, hold=0.2)
    assert project.build().log.count("memory: start job") == 5
