"""What is left when the guard is killed, or told to stop, in a build that is short of memory."""

import os
import random
import signal
import time

import pytest

from support.projects import hog_command, most_at_once, wait_for


@pytest.mark.parametrize("kills", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_no_kill_leaves_a_wrong_object_or_a_stopped_process(guarded, tmp_path, kills):
    project = guarded()
    dice = random.Random(kills)
    held = 0
    for turn in range(kills):
        for i in range(6):
            size = dice.randint(30, 60)
            project.rules[f"job{i}.o"] = hog_command(
                f"job{i}.o", size=size, rate=300, hold=0.1, partial=True
            )
        project.clean()
        build = project.start(
            options=("--explain", "--memory", "90M"),
            env={"XDG_CACHE_HOME": str(tmp_path / f"cold{turn}")},
        )
        wait_for(lambda b=build: " pause " in b.so_far().log, "a pause")
        time.sleep(dice.uniform(0, 0.3))
        held += project.is_holding_one()
        build.process.kill()
        outcome = build.finish()
        wait_for(lambda: not project.processes(), "every process to end")
        for output in project.rules:
            if (project / output).exists() or "Killed" not in build.so_far().log:
                assert (project / output).read_text() == "complete\n", outcome
    assert held > 0


@pytest.mark.parametrize("before", ["", "setsid "])
@pytest.mark.usefixtures("without_disk")
def test_when_the_guard_dies_paused_compilers_go_on(guarded, before):
    project = guarded().jobs(3, before=before, size=150, rate=100, until="go")
    build = project.start(options=("--memory", "200M"))
    wait_for(project.is_holding_one, "a pause")
    build.process.kill()
    wait_for(lambda: project.attempts() and most_at_once(project.attempts()) == 3, "all to run")
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "make to end")
    project.assert_built()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_held_compilers_do_not_all_start_when_the_build_is_cancelled(guarded, send, number):
    project = guarded(400).jobs(12, before="cd . && ", size=150, rate=500, until="go")
    build = project.start()
    wait_for(lambda: " park " in build.so_far().log, "a compiler to be parked")
    send(build.process.pid, number)
    if (send, number) == (os.kill, signal.SIGHUP):  # Then make waits for its children.
        (project / "go").touch()
    result = build.finish()
    # If the signal reaches make just as it reaps a child, it waits for that one again and fails.
    assert result.status == (2 if "make: *** wait: No child" in result.log else -number)
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "every process to end")
    assert project.limit.oom_kills() == 0


def test_what_the_command_leaves_behind_is_not_let_go_all_at_once(guarded):
    project = guarded(300).jobs(5, size=150, rate=500, hold=0.2)
    script = "make -j5 & until grep -q ' park ' ninja.out; do sleep .01; done"
    assert project.run("sh", "-c", script).status == 0
    wait_for(lambda: not project.processes(), "make to end")
    project.assert_built()
