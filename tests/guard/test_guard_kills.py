"""Kills the guard or a shim at random moments of a build that is short of memory."""

import contextlib
import os
import random
import signal
import time

import pytest
from guarded import decided

from support.projects import hog_command, wait_for


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("without_disk")
def test_no_kill_leaves_a_wrong_object_or_a_stopped_process(guarded, tmp_path, kills):
    project = guarded()
    dice = random.Random(kills)
    measures = landed = 0
    for turn in range(4 * kills):
        for i in range(6):
            size = dice.randint(20, 60)
            command = hog_command(f"job{i}.o", size=size, rate=300, hold=0.03, partial=True)
            before = "env -i " if i == 0 else ""  # The hook misses one.
            project.rules[f"job{i}.o"] = f"{before}{command} && true"
        project.clean()
        build = project.start(
            options=("--explain", "--memory", "90M"),
            env={"XDG_CACHE_HOME": str(tmp_path / f"cold{turn}")},
        )
        wait_for(project.attempts, "a job to start")
        time.sleep(dice.uniform(0, 0.6))
        victims = project.shims() if turn % 2 else [build.process.pid]
        if victims and build.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(dice.choice(victims), signal.SIGKILL)
        outcome = build.finish()
        wait_for(lambda: not project.processes(), "every process to end")
        measures += len(decided(outcome, "(?:pause|evict)"))
        for output in project.rules:
            if outcome.status != 2 or (project / output).exists():
                assert (project / output).read_text() == "complete\n", outcome
        landed += outcome.status != 0
        if landed == kills:
            break
    assert landed == kills
    assert measures > 0
