"""Without a disk, ending and pausing commands must lose nothing, and must lead somewhere."""

import os
import signal
import sys
import time

import pytest

from support.projects import (
    SANITIZED,
    UNDERSTATED,
    hog_command,
    most_at_once,
    process_state,
    wait_for,
)

LIMIT = 400
pytestmark = pytest.mark.usefixtures("without_disk")


def add_leader(project, size=280, **options):
    """The oldest job. It takes most of the limit once the file "squeeze" exists."""
    command = hog_command("leader.o", size=size, rate=400, after="squeeze", **options)
    project.edge("leader.o", command, **UNDERSTATED)


def victim(output="victim.o", **options):
    """A job that is in the leader's way until that has finished."""
    return hog_command(output, **{"size": 150, "mark": "squeeze", "until": "leader.o", **options})


def squeeze(project, command=None, output="victim.o", **variables):
    # A compiler would make way for a victim that is more than a compiler.
    add_leader(project, tool="hog" if command else "g++")
    project.edge(output, command or victim(output), **UNDERSTATED, **variables)
    return project


def test_the_younger_job_is_evicted_and_runs_again(new_project):
    project = squeeze(new_project(LIMIT))
    outcome = project.build_unharmed()
    assert set(outcome.decided("evict")) == {"victim.o"}, outcome
    assert len(project.attempts("leader.o")) == 1
    assert (project / "victim.o").read_text() == "complete\n"
    assert "no work to do" in project.run().text


def test_a_compiler_is_evicted_before_an_unknown_command(new_project):
    project = new_project(LIMIT)
    add_leader(project, size=220)
    project.edge("victim.o", victim(size=110, after="ready"), **UNDERSTATED)
    project.edge("upload", victim("upload", tool="hog", size=110, mark="ready"), **UNDERSTATED)
    outcome = project.build_unharmed()
    assert set(outcome.decided("evict")) == {"victim.o"}, outcome
    assert len(project.attempts("upload")) == 1


def test_a_compiler_makes_way_for_a_younger_unknown_command(new_project):
    project = new_project(LIMIT)
    # The compiler has all its memory first, so a pause cannot make the room.
    project.edge("older.o", victim("older.o", size=280, until="data"), **UNDERSTATED)
    data = hog_command("data", tool="hog", size=150, rate=400, after="squeeze")
    project.edge("data", data, **UNDERSTATED)
    outcome = project.build_unharmed()
    assert set(outcome.decided("evict")) == {"older.o"}, outcome
    assert len(project.attempts("data")) == 1


def test_an_unknown_command_is_evicted_as_a_last_resort(new_project):
    project = squeeze(new_project(LIMIT), victim("data", tool="hog"), "data")
    assert "data" in project.build_unharmed().decided("evict")


def test_an_unknown_command_too_small_to_help_is_left_alone(new_project):
    project = new_project(LIMIT)
    add_leader(project, size=375)
    project.edge("data", victim("data", tool="hog", size=2, mark="ready"), **UNDERSTATED)
    project.edge("victim.o", victim(after="ready"), **UNDERSTATED)
    outcome = project.build()
    assert set(outcome.decided("evict")) == {"victim.o"}, outcome
    assert len(project.attempts("data")) == 1


@pytest.mark.parametrize(
    "protection", [{"generator": 1}, {"pool": "console"}, {"ninja_no_restart": 1}], ids=str
)
def test_protected_edges_are_never_ended(new_project, protection):
    project = new_project(LIMIT)
    add_leader(project, size=200)
    project.edge("victim.o", victim(size=100, after="ready"), **UNDERSTATED)
    project.edge("kept.o", victim("kept.o", size=110, mark="ready"), **UNDERSTATED, **protection)
    outcome = project.build_unharmed()
    assert set(outcome.decided("evict")) == {"victim.o"}, outcome
    assert len(project.attempts("kept.o")) == 1
    assert "ninja_no_restart" not in protection or "kept.o" not in outcome.decided("pause")


@pytest.mark.parametrize("protection", [{"pool": "console"}, {"ninja_no_restart": 1}], ids=str)
def test_protected_edges_are_not_rerun_when_killed(new_project, protection):
    project = new_project()
    project.edge("once", "echo ran >>count; kill -9 $$", **protection)
    outcome = project.run()
    assert "FAILED:" in outcome.text
    assert (project / "count").read_text() == "ran\n"


def test_eviction_removes_only_what_the_attempt_wrote(new_project):
    project = new_project(LIMIT)
    look = "ls -d victim.o untouched folder >>seen 2>/dev/null; touch folder"
    squeeze(project, f"{look}; {victim(partial=True)}", "victim.o untouched folder")
    project.outputs = ["victim.o"]
    (project / "untouched").write_text("precious")
    (project / "folder").mkdir()
    project.build_unharmed()
    assert len(project.attempts("victim.o")) > 1
    assert "victim.o" not in (project / "seen").read_text()
    assert (project / "untouched").read_text() == "precious"
    assert (project / "folder").is_dir()


@pytest.mark.parametrize("guard", ["", "[ -d data ] ||"], ids=["mkdir", "unless it exists"])
def test_an_evicted_scripts_half_made_folder_does_not_spoil_its_rerun(new_project, guard):
    fill = victim("data/file", tool="hog", partial=True)
    project = squeeze(new_project(LIMIT), f"{guard} {{ mkdir data && {fill}; }}", "data")
    assert "data" in project.build_unharmed().decided("evict")
    assert (project / "data/file").read_text() == "complete\n"


LOCKING = """
import os, subprocess, sys
os.mkdir("lock")
try:
    subprocess.run(sys.argv[1:], check=True)
finally:
    os.rmdir("lock")
"""


def test_an_evicted_script_gets_to_release_its_lock(new_project):
    command = f"{sys.executable} locking.py {victim('data', tool='hog')}"
    project = squeeze(new_project(LIMIT), command, "data")
    (project / "locking.py").write_text(LOCKING)
    assert "data" in project.build_unharmed().decided("evict")


def test_after_a_rerun_a_build_with_a_phony_edge_still_builds_everything(new_project):
    project = new_project(1024)
    project.edge("a", killed_once("a", "exit 137"))
    project.edge("b", "sleep 0.3; touch b")
    project.edge("big", "touch big", "b", ninja_memory="940M")
    for i in range(200):
        project.edge(f"f{i}", f"touch f{i}", "b")
    project.text += "build group: phony b\n"
    project.edge("x", "touch x", "group")
    project.edge("app", "touch app", " ".join(project.outputs))
    project.build("-j8")
    assert "no work to do" in project.run().text


def test_an_edge_that_dyndep_makes_dirty_keeps_its_memory_keys(new_project):
    project = new_project(1024)
    project.edge("m.mod", "touch m.mod", "m.src")
    project.edge("dd", "cp dd.in dd", "m.src")
    for name in ("a.o", "b.o", "c.o"):
        command = hog_command(name, size=20, hold=0.2)
        project.edge(name, command, "|| dd", dyndep="dd", ninja_memory="600M")
    once = "if [ -e fail ]; then echo ran >>count; exit 137; fi; touch once"
    project.edge("once", once, "|| dd", dyndep="dd", ninja_no_restart=1)
    statements = "".join(f"build {name}: dyndep | m.mod\n" for name in project.outputs[2:])
    (project / "dd.in").write_text("ninja_dyndep_version = 1\n" + statements)
    (project / "m.src").touch()
    project.build()

    time.sleep(0.05)  # Longer than a tick of the clock that stamps files.
    for name in ("m.src", "fail"):
        (project / name).touch()
    project.run("-k0")
    assert len(project.attempts()) == 6
    assert most_at_once(project.attempts()) == 1
    assert (project / "count").read_text() == "ran\n"


@pytest.mark.parametrize("kind", [{}, {"restat": 1}, {"generator": 1}], ids=str)
def test_a_partial_output_is_rebuilt_after_ninja_is_killed(new_project, kind):
    project = new_project()
    (project / "source").touch()
    (project / "go").touch()
    project.edge("out.o", hog_command("out.o", partial=True, until="go"), "source", **kind)
    project.build()
    (project / "go").unlink()
    time.sleep(0.05)  # Longer than a tick of the clock that stamps files.
    (project / "source").touch()
    build = project.start()
    wait_for(lambda: (project / "out.o").read_text() == "partial\n", "a partial output")
    build.process.kill()
    job = project.attempts()[-1].pid
    wait_for(lambda: process_state(job) is None, "the job to die with ninja")

    (project / "go").touch()
    project.build()
    assert (project / "out.o").read_text() == "complete\n"
    assert "no work to do" in project.run().text


@pytest.mark.parametrize("launcher", ["", "timeout 600", "setsid -w"])
def test_a_job_is_not_rerun_while_its_old_attempt_lives(new_project, launcher):
    project = new_project(LIMIT)
    # The shell dies at once. Its child takes its time, perhaps in another group or session.
    slow = f"{launcher} {hog_command('slow', tool='hog', linger=0.4, until='leader.o')}"
    squeeze(project, f"{slow} & sleep 0.2; {victim()}; wait")
    project.build_unharmed()
    first, *later = project.attempts("slow")
    assert later
    assert process_state(first.pid) is None
    assert first.end == float("inf") or first.end < later[0].start  # Unless it took SIGKILL.


def test_a_job_that_ignores_sigterm_is_killed(new_project):
    project = squeeze(new_project(LIMIT), victim(linger=600))
    assert "victim.o" in project.build_unharmed().decided("evict")


def killed_once(output, how="kill -9 $$"):
    return f"if mkdir {output}.died 2>/dev/null; then {how}; fi; {hog_command(output, hold=0.3)}"


@pytest.mark.parametrize("how", ["kill -9 $$", "exit 137"])
def test_a_killed_job_is_rerun_alone_and_the_build_goes_parallel_again(new_project, how, stock):
    project = new_project().jobs(3, hold=0.3)
    project.edge("unlucky.o", killed_once("unlucky.o", how))
    for name, other in (("x.o", "y"), ("y.o", "x")):  # Each waits for the other to start.
        project.edge(name, hog_command(name, mark=name[0], until=other), "unlucky.o")
    project.assert_stock_fails(stock, saying="FAILED: [code=137] unlucky.o")
    outcome = project.build()
    assert len(outcome.reruns("unlucky.o")) == 1, outcome
    attempts = project.attempts()
    (rerun,) = (a for a in attempts if a.output == "unlucky.o")
    assert not any(rerun.overlaps(other) for other in attempts)


def test_running_alone_does_not_wait_for_a_job_that_waits_for_it(new_project):
    project = new_project()
    project.edge("server", "until [ -e unlucky.o ]; do sleep 1; done; touch server")
    project.edge("unlucky.o", killed_once("unlucky.o"))
    assert len(project.build().reruns("unlucky.o")) == 1


def test_a_paused_job_that_holds_the_leaders_lock_is_let_go(new_project):
    project = new_project(LIMIT)
    waiter = "until [ -e locked ]; do sleep 0.1; done; flock lock " + hog_command("a.o", size=20)
    ballast = hog_command("ballast", size=10, until="a.o")  # A mere shell would not lead.
    project.edge("a.o", f"{ballast} & {waiter}; wait", ninja_memory="100M")
    holder = hog_command("b.o", size=360, rate=400)
    project.edge("b.o", f"flock lock sh -c 'touch locked; {holder}'", **UNDERSTATED)
    outcome = project.build_unharmed()
    assert "b.o" in outcome.decided("pause"), outcome


def test_a_budget_never_ends_a_lone_job(new_project):
    project = new_project().jobs(2, size=200, rate=1000, hold=0.2)
    outcome = project.build("--memory=50M", "-j1")
    assert len(project.attempts()) == 2, outcome


def test_what_stock_builds_at_j1_we_build(new_project, stock):
    spare = 60 if SANITIZED else 12
    project = new_project(LIMIT).jobs(3, size=LIMIT - spare, rate=1500, hold=0.3)
    project.run_stock(stock, "-j1").assert_succeeded()
    project.build()


def start_pausing(project):
    """Starts a build in which a job stays paused until "go" exists. Returns it and that pid."""
    project.edge("a.o", hog_command("a.o", size=20, until="go", burn=True), ninja_memory="250M")
    project.edge("b.o", hog_command("b.o", size=370, rate=150), **UNDERSTATED)
    build = project.start()
    (attempt,) = wait_for(lambda: project.attempts("b.o"), "the second job")
    wait_for(lambda: process_state(attempt.pid) == "T", "the pause")
    return build, attempt.pid


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_no_job_stays_stopped_when_ninja_ends(new_project, ending):
    project = new_project(LIMIT)
    build, paused = start_pausing(project)
    build.process.send_signal(signal.Signals[ending])
    assert build.finish().status is not None
    wait_for(lambda: process_state(paused) is None, "the paused job to end")
    wait_for(lambda: not project.limit.pids(), "all jobs to end")


def test_a_build_that_was_suspended_while_pausing_finishes(new_project):
    project = new_project(LIMIT)
    build, _ = start_pausing(project)
    build.process.send_signal(signal.SIGTSTP)
    wait_for(lambda: process_state(build.process.pid) == "T", "ninja to stop")
    (project / "go").touch()
    build.process.send_signal(signal.SIGCONT)
    build.finish().assert_succeeded()


def test_evictions_leak_no_descriptor_and_no_jobserver_token(new_project, cleanup):
    project = new_project(LIMIT)
    count = "sleep 0.5; ls /proc/$PPID/fd | wc -l >"
    project.edge("before", count + "before")
    for i in range(4):
        command = hog_command(f"{i}.o", size=300, rate=1500, hold=0.1)
        project.edge(f"{i}.o", command, "before", **UNDERSTATED)
    project.edge("after", count + "after", " ".join(project.outputs))
    os.mkfifo(project / "tokens")
    tokens = os.open(project / "tokens", os.O_RDWR | os.O_NONBLOCK)
    cleanup.callback(os.close, tokens)
    os.write(tokens, b"+" * 7)
    project.write()

    flags = {"MAKEFLAGS": f"-j8 --jobserver-auth=fifo:{project / 'tokens'}"}
    outcome = project.spawn([project.ninja, "-d", "memory"], flags).finish()
    outcome.assert_succeeded()
    assert outcome.decided("evict"), outcome
    assert os.read(tokens, 100) == b"+" * 7
    # Sampling holds three for each process that it has seen, and a pipeline has three of those.
    assert int((project / "after").read_text()) <= int((project / "before").read_text()) + 6
