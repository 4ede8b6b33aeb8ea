"""What is blamed on memory, and what is learned, must follow from what happened."""

import json
import re
import struct
import sys
from pathlib import Path

import pytest

from support.projects import hog_command, most_at_once, wait_for

WRAPPER = """import subprocess, sys
if subprocess.call(sys.argv[1:]) != 0:
    sys.exit("wrapper: error: the optimiser did not finish")
"""


def known_mib(project):
    outcome = project.run("-t", "memory", "--json")
    return json.loads(outcome.log)["edges"][0]["peak_bytes"] >> 20


def test_a_kill_from_before_the_build_is_nobodys(new_project, hog):
    project = new_project(400)
    project.spawn([hog, "--size", "600", "-o", "earlier"]).finish()
    assert project.limit.oom_kills() == 1
    for hold in (0.06, 0.1, 0.13, 0.18):
        first = hog_command(f"first{hold}", size=30, hold=hold)
        project.edge(f"out{hold}", f"{first}; sleep 13; touch out{hold}")
    assert "memory" not in project.build("-j4").text


@pytest.mark.usefixtures("without_disk")
def test_a_wrappers_error_does_not_hide_a_kill(new_project):
    project = new_project(256)
    (project / "wrapper.py").write_text(WRAPPER)
    project.edge("a", f"{sys.executable} wrapper.py " + hog_command("a", tool="hog", size=400))
    outcome = project.run(under=["unshare", "-C"])  # With the limit hidden, the kernel acts first.
    if "unshare" in outcome.log:
        pytest.skip("cannot make a cgroup namespace here")
    assert project.limit.oom_kills() > 0
    assert outcome.status != 0 and re.search(r"ninja: a .*memory", outcome.text), outcome


def test_a_job_that_has_shrunk_is_learned_again(new_project):
    project = new_project()
    project.edge("a.o", hog_command("a.o") + " $(cat options)")
    sizes = []
    for options in ["--size 400 --hold 2", *["--size 40 --hold 0.1"] * 4]:
        (project / "options").write_text(options)
        project.clean()
        project.build()
        sizes.append(known_mib(project))
    assert sizes[1] > 150, "one quick run may have been a cache hit"
    assert sizes[-1] < 60


def test_a_farm_that_is_back_runs_at_full_width(new_project):
    project = new_project(320)
    (project / "tools" / "distcc").symlink_to(project / "tools" / "hog")
    for name in "abcdefgh":
        project.edge(f"{name}.o", hog_command(f"{name}.o", tool="distcc") + " $(cat options)")
    widths = []
    for options in ["--size 110 --rate 400 --hold 0.3", *["--hold 2"] * 2]:
        (project / "options").write_text(options)
        project.clean()
        project.build("-j8")
        widths.append(most_at_once(project.attempts()))
    assert widths[-1] == 8, widths


def test_a_jobserver_is_no_shortage(new_project, need):
    need("make")
    project = new_project(700)
    for i in range(14):
        project.edge(f"{i}.o", hog_command(f"{i}.o", size=40 + 25 * (i % 3), hold=0.1 + i / 100))
    (project / "Makefile").write_text(f"all:\n\t+{project.ninja}\n")
    project.build("-j2")
    log = (project / ".ninja_log").read_bytes()
    firsts = []
    for command in ([project.ninja, "-j2"], ["make", "-j2"]):
        project.clean()
        (project / ".ninja_log").write_bytes(log)  # The order goes by the times in it.
        project.spawn(command).finish().assert_succeeded()
        firsts.append({a.output for a in sorted(project.attempts(), key=lambda a: a.start)[:2]})
    assert firsts[0] == firsts[1]


def test_gentoos_sandbox_sees_no_write_to_the_score(new_project):
    project = new_project()
    project.edge("score", "cat /proc/self/oom_score_adj > score")
    project.build(env={"SANDBOX_ACTIVE": "armedandready"})
    assert (project / "score").read_text() == Path("/proc/self/oom_score_adj").read_text()


def test_every_setting_reaches_a_ninja_in_another_folder(new_project):
    project = new_project()
    (project / "inner").mkdir()
    (project / "inner" / "build.ninja").write_text(
        "rule r\n  command = env > $out\nbuild seen: r\n"
    )
    (project / "sizes.txt").write_text("")
    project.edge("first.o", hog_command("first.o", size=40, hold=0.1))
    project.build()
    project.run("-t", "memory", "--export", "sizes.txt").assert_succeeded()
    project.edge("done", f"{project.ninja} -C inner && touch done")
    project.build("--memory-spill=off", "--memory=2G", env={"NINJA_MEMORY_PROFILE": "sizes.txt"})
    seen = (project / "inner" / "seen").read_text().splitlines()
    assert "NINJA_MEMORY_SPILL=off" in seen
    assert f"NINJA_MEMORY_PROFILE={project / 'sizes.txt'}" in seen
    assert any(line.startswith("NINJA_MEMORY=2") for line in seen)


def test_the_ledger_is_laid_out_as_earlier_releases_read_it(new_project):
    project = new_project()
    project.edge("a.o", hog_command("a.o", size=100, until="go"))
    build = project.start()

    def claims():
        for ledger in Path("/dev/shm").glob("ninja-headroom.v2-*"):
            for used, pid in struct.iter_unpack("56xq64xi20x", ledger.read_bytes()):
                yield pid, used >> 20

    mine = build.process.pid
    wait_for(lambda: any(pid == mine and 95 < mib < 120 for pid, mib in claims()), "our claim")
    (project / "go").touch()
    build.finish().assert_succeeded()
