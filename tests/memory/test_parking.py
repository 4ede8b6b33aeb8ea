"""Jobs that do not fit together take turns on disk, and none loses its work."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.projects import UNDERSTATED, Project, hog_command, wait_for

pytestmark = pytest.mark.usefixtures("real_disk")


def crowd(project, tool="g++", count=3):
    """Each job is half grown before any goes on, and only one fits whole."""
    for i in range(count):
        curve = "0:0,0.15:80,0.4:80,0.7:220,0.8:220"
        project.edge(f"{i}.o", hog_command(f"{i}.o", tool=tool, curve=curve), **UNDERSTATED)
    return project


def assert_parked_and_ran_once(project, outcome):
    assert outcome.decided("park") and not outcome.decided("evict"), outcome
    assert len(project.attempts()) == len(project.outputs), outcome


@pytest.mark.parametrize("tool", ["g++", "hog"], ids=["compilers", "scripts"])
def test_nothing_is_started_twice_and_every_report_says_what_moved(new_project, tool):
    project = crowd(new_project(320), tool)
    outcome = project.build_unharmed()
    assert_parked_and_ran_once(project, outcome)
    jobs, mib = re.search(
        r"(\d) jobs? w\w+ parked, and (\d+) MiB went to disk", outcome.text
    ).groups()

    report = project.spawn([project.ninja.with_name("headroom"), "report", "--json"])
    (build,) = json.loads(report.finish().text)["builds"]
    assert (build["parked"], build["moved_bytes"] >> 20) == (int(jobs), int(mib))
    assert build["lost_seconds"] == 0
    assert re.search(r"(?m)^park \d+ \d+$", (project / ".ninja_timeline").read_text())
    peaks = re.findall(r"peak=(\d+)", (project / ".ninja_log").read_text())
    assert all(215 <= int(peak) >> 20 <= 240 for peak in peaks[-1:]), peaks


@pytest.fixture
def as_in_docker(ninja, hog, confine, cgroup, cleanup):
    """A project of nobody's, with no capabilities and under a filter like Docker's."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user; the other tests run as an ordinary one")
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    ninja, hog, confine = (Path(shutil.copy(program, folder)) for program in (ninja, hog, confine))
    project = Project(folder / "project", ninja, hog)
    project.limit = cgroup(320)
    subprocess.run(["chown", "-R", "nobody", folder], check=True)
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--bounding-set=-all"]
    return project, [*user, "env", f"XDG_CACHE_HOME={folder}", confine, "docker"]


def test_it_needs_no_privilege(as_in_docker):
    project, under = as_in_docker
    crowd(project).edge("large", hog_command("large", size=400, rate=400), "0.o 1.o 2.o")
    outcome = project.build_unharmed(under=under)
    assert_parked_and_ran_once(project, outcome)
    assert re.search(r"large .* was spilled to disk", outcome.text), outcome


def test_where_ptrace_is_refused_jobs_are_evicted_and_one_line_says_why(new_project, confine):
    project = crowd(new_project(320))
    outcome = project.build_unharmed(under=[confine, "no-ptrace"])
    assert outcome.decided("evict"), outcome
    assert outcome.text.count("cannot be parked: ptrace is refused (Operation not permitted)") == 1


def test_it_is_turned_off_with_spilling(new_project):
    outcome = crowd(new_project(320)).build_unharmed("--memory-spill=off")
    assert not outcome.decided("park"), outcome


@pytest.mark.parametrize(
    ("profile", "verdict"), [("docker", "works"), ("no-ptrace", "not possible: ptrace is refused")]
)
def test_the_doctor_tries_it(ninja, confine, tmp_path, profile, verdict):
    doctor = [confine, profile, ninja.with_name("headroom"), "doctor"]
    assert re.search(
        f"Parking: +{verdict}", subprocess.check_output(doctor, cwd=tmp_path, text=True)
    )


def test_an_interrupted_script_gets_its_memory_back_to_tidy_up_with(new_project):
    project = new_project(320)
    project.edge(
        "first",
        hog_command("first", after="grown", size=200, rate=400, until="never"),
        **UNDERSTATED,
    )
    second = hog_command("second", tool="hog", size=200, rate=400, mark="grown", until="never")
    project.edge("second", "exec " + second, **UNDERSTATED)
    build = project.start()
    wait_for(lambda: build.so_far().decided("park"), "a job to be parked")
    build.process.send_signal(signal.SIGTERM)
    assert build.finish().status not in (0, None)
    assert "term second" in (project / "runs.log").read_text()
    assert not project.limit.pids() and project.limit.oom_kills() == 0


def test_a_job_whose_memory_the_disk_loses_is_run_again(new_project):
    project = new_project(320)
    project.edge(
        "first",
        hog_command("first", after="grown", size=200, rate=400, until="spoilt"),
        **UNDERSTATED,
    )
    # The pipe hides the death of its first command.
    second = hog_command("second", size=200, rate=400, mark="grown", until="first") + " | cat"
    project.edge("second", second, **UNDERSTATED)
    build = project.start()
    wait_for(lambda: any(a.grown < float("inf") for a in project.attempts("first")), "it to grow")
    for link in Path(f"/proc/{build.process.pid}/fd").iterdir():
        if re.match(rf"{project.directory}/#\d+ \(deleted\)", os.readlink(link)):
            with link.open("r+b") as file:
                file.write(b"spoilt")
    (project / "spoilt").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    assert len(project.attempts("second")) == 2, outcome
    assert (project / "second").read_text() == "complete\n"
