"""Jobs stay governed whatever ninja's own thread, its terminal or its reader is doing."""

import os
import signal
import subprocess

from support.projects import SANITIZED, UNDERSTATED, hog_command, process_state, wait_for

CHATTER = "seq 400000"  # More than a pipe holds.


def start_piped(project, cleanup):
    project.write()
    command = project.limit.wrap([project.ninja, "-j64"])
    process = subprocess.Popen(command, cwd=project.directory, stdout=subprocess.PIPE)
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process


def add_growers(project):
    """Jobs that start together, and grow to twice the limit once the file "grow" exists."""
    project.jobs(4, understated=True, size=200, rate=200, after="grow", hold=0.1)


def wait_for_growers(project):
    return wait_for(lambda: len(project.attempts()) == 4 and project.attempts(), "the jobs")


def test_jobs_are_watched_while_nobody_reads_the_output(new_project, cleanup):
    project = new_project(400)
    add_growers(project)
    project.edge("chatty", f"{CHATTER}; touch chatty", **UNDERSTATED)
    process = start_piped(project, cleanup)
    wait_for_growers(project)
    os.read(process.stdout.fileno(), 1)  # Ninja has begun to print, and cannot finish.
    (project / "grow").touch()
    wait_for(lambda: any(project.directory.glob("job*.o")), "a job to finish")
    assert project.limit.oom_kills() == 0
    process.communicate()
    assert (process.returncode, project.limit.oom_kills()) == (0, 0)


def test_ctrl_z_stops_the_jobs_with_ninja_and_fg_resumes_them(new_project):
    project = new_project(400)
    add_growers(project)
    build = project.start()
    jobs = wait_for_growers(project)
    for _ in range(2):
        build.process.send_signal(signal.SIGTSTP)
        wait_for(lambda: process_state(build.process.pid) == "T", "ninja to stop")
        wait_for(lambda: {process_state(job.pid) for job in jobs} == {"T"}, "the jobs to stop")
        build.process.send_signal(signal.SIGCONT)
        wait_for(lambda: "T" not in {process_state(job.pid) for job in jobs}, "the jobs to go on")
    (project / "grow").touch()
    build.finish().assert_succeeded()
    assert project.limit.oom_kills() == 0


def test_jobs_stay_governed_while_a_build_stops_on_an_error_of_its_own(new_project):
    project = new_project(400)
    add_growers(project)
    project.edge("dd", "until [ -e now ]; do sleep 0.01; done; echo garbage >dd", **UNDERSTATED)
    project.edge("x", "touch x", "|| dd", dyndep="dd")
    build = project.start()
    wait_for_growers(project)
    (project / "now").touch()
    wait_for(lambda: "RUN dd" in build.so_far().log, "the bad file")
    (project / "grow").touch()
    outcome = build.finish()
    assert "build stopped: dd:1" in outcome.text
    assert project.limit.oom_kills() == 0, outcome
    wait_for(lambda: not project.limit.pids(), "all jobs to end")


def test_noisy_jobs_do_not_fill_the_limit_through_ninja(new_project, cleanup):
    project = new_project(512 if SANITIZED else 128)
    count, size = 16, 15_000_000
    for i in range(count):
        noise = f"yes {'x' * 99} | head -c {size}"
        project.edge(f"o{i}", f"{noise}; touch o{i}; until [ -e go ]; do sleep 0.1; done")
    process = start_piped(project, cleanup)
    wait_for(
        lambda: len(list(project.directory.glob("o*"))) == count or process.poll(), "the noise"
    )
    (project / "go").touch()
    printed = sum(block.count(b"x") for block in iter(lambda: process.stdout.read(1 << 20), b""))
    assert (process.wait(), project.limit.oom_kills()) == (0, 0)
    assert printed >= count * size * 99 // 100


def test_sigterm_to_ninja_alone_reaches_a_console_job(new_project):
    project = new_project()
    project.edge("check", hog_command("check", until="never") + " && true", pool="console")
    build = project.start()
    (job,) = wait_for(project.attempts, "the job")
    build.process.terminate()
    assert build.finish().status == 130
    wait_for(lambda: process_state(job.pid) is None, "the job to end")
