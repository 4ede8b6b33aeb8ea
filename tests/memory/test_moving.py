"""Whatever moment its memory is moved at, a program goes on as if nothing had happened."""

import random
import re
import signal
import subprocess
import time

import pytest

from support.projects import SANITIZED, hog_command, wait_for
from support.real_jobs import REAL_JOBS

pytestmark = pytest.mark.usefixtures("real_disk")


@pytest.fixture
def move_at_random(hog, tmp_path):
    """Returns how often the command's memory was moved, and what it printed."""

    def run(way, seed, times, command):
        done = subprocess.run(
            [hog.with_name("move_at_random"), way, str(seed), str(times), command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0 and "trouble" not in done.stderr, done
        *printed, count = done.stdout.splitlines()
        return int(count), printed

    return run


@pytest.mark.parametrize(
    ("way", "seeds", "times"),
    [
        ("park", 3, 60),
        ("spill", 6, 25),
        pytest.param("park", 50, 200, marks=pytest.mark.slow),
        pytest.param("spill", 50, 20, marks=pytest.mark.slow),
    ],
)
def test_the_torture_program_finds_nothing(move_at_random, hog, way, seeds, times):
    for seed in range(seeds):
        torture = f"exec {hog.with_name('torture')} {seed} 0"
        assert move_at_random(way, seed, times, torture) == (times, ["ok"]), seed


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "python" else pytest.mark.slow) for n in REAL_JOBS]
)
def test_a_real_program_writes_the_same(move_at_random, new_project, need, tmp_path, name):
    program, prepare = REAL_JOBS[name]
    need(program)
    project = new_project()
    command = prepare(project.directory)
    project.edge("out", command)
    project.build()
    roomy = (project / "out").read_bytes()
    peak = int(re.search(r"peak=(\d+)", (project / ".ninja_log").read_text())[1])

    project.clean()
    parks, _ = move_at_random("park", 1, 25, f"cd {project.directory} && {command}")
    assert parks > 0 and (project / "out").read_bytes() == roomy

    project.clean()
    (project / ".ninja_log").unlink()
    project.limit.set_limit(int(peak * 0.7) >> 20)
    outcome = project.start(env={"XDG_CACHE_HOME": str(tmp_path / "cold")}).finish(patience=600)
    outcome.assert_succeeded()
    assert outcome.decided("start") == ["out"] and project.limit.oom_kills() == 0, outcome
    assert (project / "out").read_bytes() == roomy


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_no_process_outlives_ninja_with_pages_missing(new_project, hog, kills):
    """The jobs ignore the signals that they can, and would run on if nothing made them die."""
    if SANITIZED:
        pytest.skip("a sanitized ninja does not fit the budget")
    project = new_project()
    torture = hog.with_name("torture")
    for i in range(3):
        job = f"setsid {torture} {3 * i + 2} 150 >{i}.said && cp {i}.said {i}.o"
        project.edge(f"{i}.o", f"trap '' HUP TERM INT; {job}", ninja_memory="1M")
    rng = random.Random(kills)
    for _ in range(kills):
        project.clean()
        build = project.start("--memory=24M")
        wait_for(
            lambda b=build: b.so_far().decided("park") or b.process.poll() is not None, "a park"
        )
        time.sleep(rng.uniform(0, 0.03))
        build.process.send_signal(signal.SIGKILL)
        build.process.wait()
        wait_for(lambda: not project.limit.pids(), "the jobs to end")
        assert {said.read_text() for said in project.directory.glob("*.said")} <= {"", "ok\n"}
    project.build("--memory=24M")
    assert {(project / name).read_text() for name in project.outputs} == {"ok\n"}


def test_a_program_that_is_already_traced_is_evicted_and_the_reason_given(new_project, need):
    need("strace")
    project = new_project(300)
    for i in range(2):
        job = hog_command(f"{i}.o", size=200, rate=400, hold=0.3)
        project.edge(f"{i}.o", f"strace -o /dev/null {job}", ninja_memory="2M")
    outcome = project.build_unharmed()
    assert outcome.text.count("cannot be parked: another program is tracing it") == 1, outcome
