"""A failure is rerun only if memory or we may have caused it, and the last lines say why."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.projects import SANITIZED, UNDERSTATED, hog_command, process_state, wait_for


def last_lines(outcome):
    return "\n".join(outcome.text.splitlines()[-4:])


@pytest.mark.parametrize(
    "failure",
    [
        "tools/hog --size 80 --hold 0.2; kill -SEGV $$",
        "echo MemoryError; exit 1",
        "echo 'FAIL: test_worker: child killed by signal 9 unexpectedly'; exit 1",
        "echo 'AssertionError: expected 0xacc1, got 0'; exit 1",
        "echo 'Killed'; exit 1",
    ],
    ids=["crash", "MemoryError", "signal 9", "cc1", "Killed"],
)
def test_with_memory_to_spare_a_test_that_fails_once_fails_the_build(new_project, failure):
    project = new_project()
    project.edge("beside", hog_command("beside", until="failed"))
    project.edge("test", f"if [ -e failed ]; then exit 0; fi; touch failed; {failure}")
    outcome = project.run()
    assert "FAILED:" in outcome.text
    assert outcome.reruns("test") == []


@pytest.mark.usefixtures("without_disk")
def test_a_job_that_fails_after_a_pause_runs_again_without_one(new_project):
    project = new_project(400)
    elder = hog_command("elder", tool="hog", size=20, until="go", burn=True)
    project.edge("elder", elder, ninja_memory="250M")
    # The trap stands for a timer that runs out while the job is paused.
    work = hog_command("test", tool="hog", size=300, rate=200)
    project.edge("test", f"trap 'late=1' CONT; {work}; [ -z \"$late\" ]", **UNDERSTATED)
    build = project.start()
    (attempt,) = wait_for(lambda: project.attempts("test"), "the test")
    wait_for(lambda: process_state(attempt.pid) == "T", "the pause")
    (project / "go").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    (line,) = outcome.reruns("test")
    assert "paused" in line and "memory" not in line


@pytest.mark.usefixtures("without_disk")
def test_a_rerun_waits_for_the_neighbour_that_killed_it_to_go(new_project):
    project = new_project(400)
    project.edge("a.o", hog_command("a.o", size=250, mark="grown", until="gone"))
    build = project.start()
    spike = "--size 220 --rate 500 --after grown --until go"
    neighbour = project.limit.wrap([project / "tools/hog", *spike.split()])
    with subprocess.Popen(neighbour, cwd=project.directory) as process:
        try:
            wait_for(lambda: "a.o" in build.so_far().decided("hold"), "the rerun to be held")
            assert len(project.attempts()) == 1
        finally:
            process.kill()
    (project / "gone").touch()
    build.finish().assert_succeeded()
    assert len(project.attempts()) == 2


@pytest.mark.parametrize("shell", ["true;", "exec"], ids=["under a shell", "alone"])
def test_earlyooms_sigterm_at_a_tenth_free_is_neither_a_failure_nor_ctrl_c(new_project, shell):
    project = new_project(1024)
    work = hog_command("big", tool="hog", size=900, rate=1000, mark="full", until="go")
    project.edge("big", f"{shell} {work}")
    build = project.start()
    wait_for((project / "full").exists, "the job to grow")
    os.kill(project.attempts()[0].pid, signal.SIGTERM)
    wait_for(lambda: len(project.attempts()) == 2 or build.process.poll(), "a rerun")
    (project / "go").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    assert "SIGTERM" in outcome.reruns("big")[0]


POOL = """
import multiprocessing, time
def work(_):
    held = []
    for _ in range(50):
        held.append(b"x" * (5 << 20))
        time.sleep(0.01)
    time.sleep(1)
def worker_per_task():
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        pool.map(work, range(2))
worker_per_task()
"""


def test_workers_that_do_not_fit_together_take_turns_at_the_first_attempt(new_project):
    project = new_project(400)
    (project / "generate.py").write_text(POOL)
    project.edge("tables", f"{sys.executable} generate.py && touch tables")
    outcome = project.build_unharmed()
    assert outcome.decided("start") == outcome.decided("divide") == ["tables"], outcome


@pytest.mark.usefixtures("without_disk")
def test_a_job_that_hangs_for_a_killed_worker_is_run_again_one_worker_at_a_time(new_project):
    project = new_project(400)
    (project / "generate.py").write_text(POOL)
    project.edge("tables", f"{sys.executable} generate.py && touch tables")
    outcome = project.build()
    assert "memory" in outcome.reruns("tables")[0]
    assert "1 part at a time" in outcome.reruns("tables")[-1]


def test_a_link_that_fills_the_disk_is_not_rerun_and_the_disk_is_named(new_project, need):
    need("gcc", "ld.lld")
    project = new_project()
    (project / "small").mkdir()
    (project / "big.c").write_text("char a[20 << 20] = {1}; int main() { return a[5]; }\n")
    mount = 'mount -t tmpfs -o size=8m none small && exec "$@"'
    under = ["unshare", "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", mount, "-"]
    if project.spawn([*under, "true"]).finish().status != 0:
        pytest.skip("cannot make a mount namespace")
    link = "gcc -fuse-ld=lld big.c -o small/app"
    project.edge("small/app", f"echo ran >>count; {link} || {{ s=$?; touch failed; exit $s; }}")
    project.edge("beside", hog_command("beside", until="failed"))
    outcome = project.run(under=under)
    assert outcome.status == 1
    assert (project / "count").read_text() == "ran\n"
    assert "disk" in outcome.text or "No space left" in outcome.text
    assert "memory" not in outcome.text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become a user with no processes")
def test_jobs_that_cannot_fork_run_again_fewer_at_a_time(ninja, stock, need):
    need("prlimit", "setpriv")
    user = 50000 + os.getpid() % 10000

    def build(program):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rule = "rule r\n  command = sleep 0.2 | sleep 0.2 | sleep 0.2; touch $out\n"
            edges = "".join(f"build o{i}: r\n" for i in range(16))
            (folder / "build.ninja").write_text(rule + edges)
            shutil.copy(program, folder / "ninja")
            os.chown(folder, user, user)
            become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            command = ["prlimit", "--nproc=28", *become, "./ninja", "-j16"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            return done, len(list(folder.glob("o*")))

    done, built = build(ninja)
    assert (done.returncode, built) == (0, 16), done.stdout
    assert "could not start a process" in done.stdout
    assert build(stock)[0].returncode != 0


@pytest.mark.usefixtures("without_disk")
def test_files_in_a_tmpfs_are_named_when_they_hold_the_memory(new_project, cleanup):
    if not os.access("/dev/shm", os.W_OK) or shutil.disk_usage("/dev/shm").free < 300 << 20:
        pytest.skip("/dev/shm has no room")
    project = new_project(400)
    filler = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))) / "filler"
    assert project.spawn(["fallocate", "-l", "250M", filler]).finish().status == 0
    project.edge("data", hog_command("data", tool="hog", size=250, rate=500))
    outcome = project.run()
    assert "files in a tmpfs held 2" in last_lines(outcome)
    assert "does not fit" not in outcome.text


@pytest.mark.skipif(SANITIZED, reason="sanitizers need address space")
def test_an_inherited_ulimit_is_named_when_it_refuses_the_memory(new_project, need):
    need("prlimit")
    project = new_project()
    project.edge("data", hog_command("data", tool="hog", size=2000))
    outcome = project.run(under=["prlimit", f"--as={1 << 30}"])
    assert outcome.status == 1
    assert "1 GiB (ulimit -v)" in last_lines(outcome)
    assert "does not fit" not in outcome.text
