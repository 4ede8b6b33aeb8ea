"""Builds that are killed unguarded finish under `headroom run`."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from guarded import decided, seen_by_user

from support.namespaces import unshare, with_the_limit_hidden
from support.projects import SANITIZED, Manifest, hog_command, most_at_once, wait_for

HEAVY = {"size": 100, "rate": 300, "hold": 0.2}  # Two fit in 300 MiB.


def test_make_finishes_and_the_next_build_knows_the_sizes(guarded):
    project = guarded(300).jobs(8, partial=True, **HEAVY)
    project.assert_killed_unguarded()
    before = set(os.listdir(project / "."))
    assert "headroom: memory peaked at" in project.build().log
    assert set(os.listdir(project / ".")) - before == {*project.rules, "runs.log"}
    project.clean()
    starts = re.findall(r"start job.*", project.build().log)
    assert len(starts) == 8
    assert all("(learned)" in line for line in starts)


def test_with_memory_to_spare_nothing_is_held_back_or_said(guarded):
    project = guarded().jobs(4, until="go")
    build = project.start(options=())
    wait_for(lambda: len(project.attempts()) == 4, "all to run at once")
    (project / "go").touch()
    outcome = build.finish()
    assert (outcome.status, outcome.log) == (0, "")


@pytest.mark.parametrize(
    ("before", "tool"), [("", "g++"), ("env -i ", "hog"), ("setsid --wait ", "hog")]
)
def test_jobs_that_grow_at_full_speed_on_every_core_lose_nothing(guarded, before, tool):
    project = guarded(256).jobs(16, before=before, tool=tool, size=120)
    project.build()
    assert len(project.attempts()) == 16


def test_a_detached_server_is_governed(guarded):
    project = guarded(300).jobs(4, tool="hog", size=150, rate=500)
    script = (
        "setsid --fork env -i sh -c 'make -j4; touch over'; until [ -e over ]; do sleep .01; done"
    )
    assert decided(project.build("sh", "-c", script), "park")


def test_make_with_no_limit_on_jobs_is_held_back_itself(guarded):
    project = guarded(128).jobs(300, size=10, hold=0.05)
    assert "make" in decided(project.build("make", "-j"), "pause")


def test_a_tool_that_stops_when_its_child_does_is_continued(guarded, need):
    need("runuser")
    if os.geteuid() != 0:
        pytest.skip("runuser needs root")
    project = guarded(128).jobs(100, size=10, hold=0.05)
    project.build("runuser", "-u", "root", "--", "make", "-j")


def test_a_neighbour_that_takes_memory_is_given_room(guarded):
    project = guarded(400).jobs(3, size=100, rate=1000, mark="full", until="taken")
    neighbour = hog_command("neighbour", size=220, rate=300, after="full", delay=0.2, mark="taken")
    (project / "neighbour.sh").write_text(neighbour)
    other = subprocess.Popen(project.limit.wrap(["sh", "neighbour.sh"]), cwd=project / ".")
    assert decided(project.build(), "park")
    assert other.wait() == 0


@pytest.mark.parametrize("rate", [300, False], ids=["steady", "sprinting"])
def test_a_hidden_limit_costs_only_the_fuse(guarded, rate):
    project = guarded(300).jobs(8, size=100, rate=rate, hold=0.1)
    outcome = project.run(under=with_the_limit_hidden())
    assert outcome.status == 0, outcome
    assert "a hidden limit" in outcome.log
    project.assert_built()


PIPE_END = """
import sys
kept = []
for _ in range(int(sys.argv[2])):
    block = b"x" * (1 << 20) if sys.argv[1] == "write" else sys.stdin.buffer.read(1 << 20)
    kept.append(block)
    if sys.argv[1] == "write":
        sys.stdout.buffer.write(block)  # Unbuffered, it would drop the rest of a short write.
if sys.argv[1] == "read" and {len(block) for block in kept} == {1 << 20} and not sys.stdin.read():
    print("complete")
"""


@pytest.mark.parametrize(
    ("line", "count", "size"),
    [
        ("{0} write {1} | cat | {0} read {1} >{2}", 4, 100),
        ("{0} write {1} | {0} read {1} >{2}", 1, 200),
        ("mkfifo {2}.f; {0} write {1} >{2}.f & {0} read {1} <{2}.f >{2}", 1, 160),
    ],
    ids=["each pair fits", "it does not", "nor through a fifo"],
)
def test_pausing_one_end_of_a_pipe_does_not_stall_the_other(guarded, line, count, size):
    project = guarded(300)
    (project / "end.py").write_text(PIPE_END)
    for i in range(count):
        project.rules[f"out{i}"] = line.format(f"{sys.executable} -u end.py", size, f"out{i}")
    project.build()


@pytest.mark.usefixtures("without_disk")
def test_with_no_disk_compilers_are_held_sooner_and_one_line_says_why(guarded):
    project = guarded(400).jobs(6, **HEAVY)
    assert project.build().log.count("not parked: --memory-spill is off") == 1


def test_a_job_larger_than_the_memory_is_spilled_and_next_time_at_once(guarded):
    project = guarded(100).jobs(1, size=200, rate=400)
    assert "headroom: job0.o needs more than" in project.run().log
    project.assert_built()
    project.clean()
    assert "spilling it to" in project.build().log
    assert len(project.attempts()) == 1


@pytest.mark.parametrize("place", ["in a sandbox", "under another user"])
def test_so_is_one_that_cannot_reach_our_files(guarded, hog, place):
    project = guarded(100)
    if place == "in a sandbox":
        before = unshare("-pf", "--mount-proc")
    elif os.geteuid() == 0:
        before = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    else:
        pytest.skip("only root can become another user")
    (project / ".").chmod(0o777)
    shutil.copy(hog, project / "hog")
    assert "spilling it" in project.build(*before, "./hog", "--size", "150", "-o", "out").log


def test_a_process_that_is_killed_all_the_same_is_named_last(guarded):
    limit = 600 if SANITIZED else 100
    project = guarded(limit).jobs(1, size=2 * limit, rate=400, partial=True)
    outcome = project.run(options=["--memory-spill=off"])
    assert outcome.status == 2
    assert (
        "headroom: error: job0.o ran out of memory: it was killed" in outcome.log.splitlines()[-3]
    )
    assert not (project / "job0.o").exists()


def test_so_is_one_that_fails_after_it_was_held_for_long(guarded):
    project = guarded(300)
    project.rules["first"] = hog_command("first", size=200, mark="full", hold=3, burn=True)
    second = hog_command("second.out", tool="hog", size=200, rate=500, after="full")
    project.rules["second.out"] = f"timeout -s KILL 2.5 {second}"
    outcome = project.run()
    assert outcome.status == 2
    assert outcome.log.splitlines()[-1].startswith("headroom: second.out was paused for"), outcome


def test_a_budget_is_kept_and_shared_with_a_ninja_inside(guarded, ninja):
    project = guarded().jobs(4, size=100, rate=400, hold=0.2)
    inner = Manifest()
    for i in range(4):
        inner.edge(f"edge{i}.o", hog_command(f"edge{i}.o", size=100, rate=400, hold=0.2))
    (project / "build.ninja").write_text(inner.text)
    script = f"make -j4 & {ninja} -j4 && wait $!"
    outcome = project.build("sh", "-c", script, options=("--memory", "280M"))
    # Three may have grown at once, but not with all their memory in use.
    assert int(re.search(r"memory peaked at (\d+) MiB", outcome.log)[1]) < 300, outcome


@pytest.mark.parametrize("which", ["ninja", "stock"])
def test_a_ninja_inside_is_governed_once(guarded, request, which):
    project = guarded(300)
    inner = Manifest().jobs(5, **HEAVY)
    (project / "build.ninja").write_text(inner.text)
    options = ["-d", "memory"] if which == "ninja" else []
    outcome = project.build(request.getfixturevalue(which), "-j64", *options)
    by_guard, by_ninja = set(decided(outcome, "start")), set(outcome.decided("start"))
    expected = set(inner.outputs)
    assert (by_guard, by_ninja) == ((set(), expected) if which == "ninja" else (expected, set()))


def test_ninjas_below_it_share_the_cores_and_have_one_summary(guarded, ninja):
    project = guarded(320)
    for i in range(6):
        inner = Manifest()
        inner.text += f"builddir = state{i}\n"
        for k in range(2):
            command = hog_command(f"{i}-{k}.o", size=130, rate=500, hold=0.15, burn=True)
            inner.edge(f"{i}-{k}.o", command)
        (project / f"{i}.ninja").write_text(inner.text)
    outcome = project.build("sh", "-c", f"seq 0 5 | xargs -P6 -I@ {ninja} -f @.ninja")
    assert re.findall(r"(?m)^(\w+): memory peaked", outcome.log) == ["headroom"]
    assert len(project.attempts()) == 12
    later = project.attempts()[6:]
    cores = len(os.sched_getaffinity(0))
    assert most_at_once(later) <= cores + 1, outcome


def test_configuring_under_the_guard_leaves_no_trace(guarded, need):
    need("cmake")
    project = guarded()
    (project / "a.c").write_text("int main() { return 0; }\n")
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(a a.c)\n"
    )
    outcome = project.run("sh", "-c", "cmake -B out -G 'Unix Makefiles' && make -C out -j8")
    assert outcome.status == 0, outcome
    search = ["grep", "-rlE", "HEADROOM_|ninja-headroom", project / "out"]
    assert subprocess.run(search, capture_output=True, check=False).stdout == b""


def test_its_own_memory_does_not_grow_with_the_commands_it_has_seen(guarded):
    project = guarded()
    (project / "flags").write_text(" ".join(f"-I/{i}/" + "x" * 4000 for i in range(100)))
    compile_one = hog_command("a$i.o", hold=0.13)
    script = f"""
        size() {{ grep RssAnon /proc/$PPID/status; }}
        for i in $(seq 24); do {compile_one} $(cat flags); [ $i = 4 ] && size; done; size"""
    outcome = project.run("sh", "-c", script)
    assert len(decided(outcome, "start")) >= 20
    early, late = map(int, re.findall(r"RssAnon:\s*(\d+)", seen_by_user(outcome)))
    assert SANITIZED or late - early < 2000, "twenty commands are 8000 KiB"
