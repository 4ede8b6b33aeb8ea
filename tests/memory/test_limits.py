"""Builds that would not fit at the -j they are given, under each kind of limit."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.namespaces import sandbox
from support.projects import SANITIZED, hog_command, most_at_once, wait_for


@pytest.mark.parametrize("understated", [False, True])
def test_twenty_fast_growers_at_five_times_the_limit(new_project, stock, understated):
    project = new_project(512).jobs(20, understated, delay=0.1, size=128, rate=500, hold=0.2)
    project.assert_stock_fails(stock)
    project.build_unharmed()
    assert most_at_once(project.attempts()) > 1


def test_the_log_alone_prevents_parking_even_after_commands_change(new_project, tmp_path):
    def describe(project, **options):
        for i, size in enumerate([250, 20, 250, 20, 20, 250, 150, 150]):
            command = hog_command(f"{i}.o", size=size, rate=1000, hold=0.3, **options)
            project.edge(f"{i}.o", command)
        return project

    first = describe(new_project(400))
    first.build_unharmed()
    for tool in ("restat", "recompact"):
        subprocess.run([first.ninja, "-t", tool], cwd=first.directory, check=True)

    second = describe(new_project(400), partial=True)
    shutil.copy(first / ".ninja_log", second.directory)
    outcome = second.build_unharmed(env={"XDG_CACHE_HOME": str(tmp_path / "empty")})
    assert outcome.decided("park") == [], outcome
    assert len(second.attempts()) == 8


def test_with_memory_to_spare_every_job_starts_at_once(new_project):
    project = new_project().jobs(16, size=4, until="go")
    build = project.start()
    wait_for(lambda: len(project.attempts()) == 16, "all jobs to start")
    (project / "go").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    assert "ninja:" not in outcome.text


def test_off_schedules_as_stock_does(new_project):
    limit = 600 if SANITIZED else 200
    project = new_project(limit).jobs(6, size=limit // 2, rate=500, hold=1)
    outcome = project.run("--memory=off")
    assert "FAILED:" in outcome.text
    assert "again" not in outcome.text
    assert project.limit.oom_kills() > 0


# Like pip: it is the largest process, and grows while the build runs.
DRIVER = """
import os, subprocess, sys, time
held = [b"x" * (120 << 20)]
build = subprocess.Popen(sys.argv[1:])
while not os.path.exists("grown") and build.poll() is None:
    time.sleep(0.01)
for _ in range(25):
    held.append(b"x" * (4 << 20))
    time.sleep(0.01)
sys.exit(build.wait())
"""


def test_the_driver_lives_although_it_grows(new_project, stock):
    project = new_project(400).jobs(10, size=50, rate=300, hold=0.6, mark="grown")
    driver = [sys.executable, "-c", DRIVER]
    assert project.run_stock(stock, under=driver).status == -9
    project.build(under=driver)


def test_jobs_are_the_kernels_first_choice(new_project):
    if int(Path("/proc/self/oom_score_adj").read_text()) == 1000:
        pytest.skip("oom_score_adj is already at its highest")
    project = new_project()
    project.edge(
        "scores", "sleep 0.1; cat /proc/self/oom_score_adj /proc/$PPID/oom_score_adj >scores"
    )
    project.build()
    job, ninja = (project / "scores").read_text().split()
    assert job == "1000"
    assert ninja == Path("/proc/self/oom_score_adj").read_text().strip()


def test_a_limit_on_an_ancestor_is_found(new_project, cgroup, stock):
    ancestor = cgroup(256)
    project = new_project(cgroup(None, ancestor)).jobs(8, size=90, rate=500, hold=0.3)
    project.assert_stock_fails(stock)
    project.build_unharmed()


def test_a_limit_that_falls_mid_build_is_followed(new_project, stock):
    def build(start):
        project = new_project(2048)
        project.edge("first", hog_command("first", until="go"))
        for i in range(8):
            project.edge(f"{i}.o", hog_command(f"{i}.o", size=90, rate=500, hold=0.3), "first")
        running = start(project)
        wait_for(project.attempts, "the first job")
        project.limit.set_limit(256)
        (project / "go").touch()
        return running.finish(), project.limit.oom_kills()

    assert build(lambda project: project.start_stock(stock))[0].status != 0
    outcome, kills = build(lambda project: project.start())
    outcome.assert_succeeded()
    assert kills == 0, outcome


def test_a_limit_that_rises_mid_build_is_used(new_project):
    project = new_project(256)
    for name in ("a.o", "b.o"):
        project.edge(name, hog_command(name, size=150, until="go"), ninja_memory="150M")
    build = project.start()
    wait_for(lambda: build.so_far().decided("hold"), "a job to be held")
    project.limit.set_limit(1024)
    wait_for(lambda: len(project.attempts()) == 2, "the second job")
    (project / "go").touch()
    build.finish().assert_succeeded()


def test_tmpfs_counts_as_used(new_project, cleanup, stock):
    if not os.access("/dev/shm", os.W_OK) or shutil.disk_usage("/dev/shm").free < 300 << 20:
        pytest.skip("/dev/shm has no room")
    project = new_project(450).jobs(4, size=90, rate=500, hold=0.5)
    filler = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))) / "filler"
    assert project.spawn(["fallocate", "-l", "250M", filler]).finish().status == 0
    project.assert_stock_fails(stock)
    project.build_unharmed()


def test_jobs_that_would_thrash_their_own_code_finish(new_project, cold_text, stock):
    # Their memory alone would just fit, so the kernel kills nothing and no limit is reached.
    project = new_project(300).jobs(4, True, delay=0.1, size=70, hold=1, text=cold_text(60))
    project.assert_stock_fails(stock)
    project.build_unharmed()  # By a pause or by parking, as the samples happen to fall.


def test_thrashing_alone_gets_a_job_parked(new_project, cold_text):
    # They leave the reserve untouched, but their code is larger than that. None ends unasked.
    project = new_project(400).jobs(4, True, size=70, rate=100, until="go", text=cold_text(180))
    build = project.start()
    parking = wait_for(
        lambda: re.search(r"(?m)^ninja memory: park .*\n", build.so_far().log), "a parking"
    )
    (project / "go").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    assert "thrashing" in parking[0], outcome
    assert project.limit.oom_kills() == 0, outcome


def test_in_a_sandbox_the_variable_gives_the_limit(new_project, stock):
    project = new_project(300).jobs(8, size=90, rate=400, hold=0.3)
    under = sandbox("/sys/fs/cgroup", "/proc/pressure")
    project.assert_stock_fails(stock, under=under)
    project.build_unharmed(under=under, env={"NINJA_MEMORY": "220M"})


def test_in_a_sandbox_the_limit_is_learned_from_kills(new_project):
    project = new_project(300).jobs(16, size=80, rate=400, hold=0.2)
    outcome = project.build("-j5", under=sandbox("/sys/fs/cgroup", "/proc/pressure"))
    killed = re.findall(r"(?m)^ninja: (\S+) was killed", outcome.log)
    assert killed, outcome
    assert len(killed) == project.limit.oom_kills() <= 3, outcome
    assert set(killed) <= set(project.outputs[:5]), outcome  # Only the first wave.


@pytest.mark.skipif(SANITIZED, reason="sanitizers need /proc")
def test_with_no_proc_at_all_killed_jobs_are_still_rerun(new_project):
    project = new_project(300).jobs(5, size=90, rate=400, hold=0.3)
    project.build(under=sandbox("/sys/fs/cgroup", "/proc"))


@pytest.mark.parametrize("stalls", [False, True], ids=["killed", "stalled"])
def test_a_job_that_cannot_fit_fails_and_the_last_lines_say_why(new_project, cold_text, stalls):
    project = new_project(200)
    options = {"size": 190, "hold": 600, "text": cold_text(60)} if stalls else {"size": 300}
    project.edge("huge.o", hog_command("huge.o", rate=1000, **options))
    project.jobs(2, size=10)
    outcome = project.run("--memory-spill=off")
    assert outcome.status not in (0, None), outcome
    last_lines = "\n".join(outcome.text.splitlines()[-4:])
    for piece in ("huge.o", "after reaching 1", "200 MiB", str(project.limit.directory), "raise"):
        assert piece in last_lines, outcome
    assert len(project.attempts("huge.o")) <= 3


def test_isolated_jobs_run_in_a_child_cgroup_that_is_then_removed(new_project):
    project = new_project(1024).jobs(4, size=80, rate=500, hold=0.2)
    project.edge("where", "cat /proc/self/cgroup >where")
    outcome = project.build("--memory-isolate", "--memory=200M")
    if "without libcgroup" in outcome.text:
        pytest.skip("built without libcgroup")
    assert f"{project.limit.directory.name}/ninja-" in (project / "where").read_text()

    project.edge("huge.o", hog_command("huge.o", size=300))
    outcome = project.run(
        "--memory-spill=off", env={"NINJA_MEMORY_ISOLATE": "1", "NINJA_MEMORY": "200M"}
    )
    assert "huge.o does not fit in memory" in outcome.text, outcome
    assert not any(path.is_dir() for path in project.limit.directory.iterdir())


def test_where_isolation_is_impossible_it_says_so_once_and_goes_on(new_project):
    project = new_project().jobs(3, size=4)
    outcome = project.build("--memory-isolate", under=sandbox("/sys/fs/cgroup"))
    assert outcome.text.count("warning") == 1, outcome
    assert "cgroup" in outcome.text
