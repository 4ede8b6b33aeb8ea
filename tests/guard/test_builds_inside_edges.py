"""Under plain ninja, an edge that is a build or a test run has its processes take turns."""

import itertools
import math

import pytest
from guarded import decided

from support.namespaces import with_the_limit_hidden

HEAVY = {"size": 100, "rate": 150, "hold": 0.1}  # Two fit in 300 MiB.


def test_an_external_project_finishes_at_the_first_attempt(guarded, need, ninja):
    need("cmake")
    project = guarded(300).jobs(6, **HEAVY)
    project.write()
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(outer NONE)
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR} BUILD_IN_SOURCE ON BUILD_ALWAYS ON
          CONFIGURE_COMMAND "" BUILD_COMMAND make -j16 INSTALL_COMMAND "")""")
    script = f"cmake -G Ninja -B out -DCMAKE_MAKE_PROGRAM={ninja} && {ninja} -C out"
    project.project.spawn(["sh", "-c", script]).finish().assert_succeeded()
    project.assert_built()
    assert len(project.attempts()) == 6
    assert project.limit.oom_kills() == 0


@pytest.mark.parametrize("pool", ["", "console"])
@pytest.mark.parametrize("tool", ["g++", "hog"])
def test_processes_that_sprint_take_turns(guarded, pool, tool):
    project = guarded(300).jobs(8, before="env -i ", tool=tool, size=150, hold=0.05)
    project.write()
    project.project.edge("done", "make -j8 && touch done", pool=pool)
    project.project.build_unharmed()
    assert len(project.attempts()) == 8


def test_such_an_edge_is_remembered_by_its_largest_process(guarded):
    project = guarded(300).jobs(4, **HEAVY)
    project.write()
    project.project.edge("done", "make -j4 && touch done")
    project.project.build_unharmed()
    project.clean()
    project.project.clean()
    assert "start done: expects 10" in project.project.build_unharmed().log


def test_with_room_such_an_edge_is_left_alone(guarded):
    project = guarded().jobs(2, size=40, hold=0.3)
    project.write()
    project.project.edge("done", "make -j2 && touch done")
    assert project.project.build().decided("(?:divide|pause)") == []


def test_under_a_hidden_limit_the_fuse_takes_the_blow(guarded):
    project = guarded(300).jobs(6, **HEAVY)
    project.write()
    project.project.edge("done", "make -j6 && touch done")
    outcome = project.project.build(under=with_the_limit_hidden())
    assert len(project.attempts()) == 6, outcome


@pytest.mark.usefixtures("without_disk")
def test_with_no_disk_they_are_run_one_at_a_time_after_a_death(guarded):
    project = guarded(300).jobs(4, tool="hog", size=200, rate=300)
    (project / "all.sh").write_text(
        "".join(f'{command} & pids="$pids $!"\n' for command in project.rules.values())
        + "for pid in $pids; do wait $pid || exit; done"
    )
    project.project.edge("done", "sh all.sh && touch done")
    outcome = project.project.build()
    assert outcome.reruns("done"), "they do not fit together"
    full = sorted((a.grown, a.end) for a in project.project.attempts()[-4:] if a.end < math.inf)
    assert len(full) == 4 and all(a[1] <= b[0] for a, b in itertools.pairwise(full)), outcome
    project.assert_built()


def test_an_error_inside_such_an_edge_appears_once(guarded):
    project = guarded(300).jobs(4, **HEAVY)
    project.write()
    project.project.edge("done", "make -j4 && echo 'int a = b;' > a.c && cc -c a.c")
    outcome = project.project.run()
    assert outcome.status == 1
    assert not outcome.reruns("done")
    assert outcome.log.count("undeclared") == 1


def test_under_the_guard_the_ninja_does_that_by_itself(guarded, ninja):
    project = guarded(300).jobs(4, **HEAVY)
    project.project.edge("done", "make -j4 && touch done")
    project.project.write()
    outcome = project.build(ninja, "-d", "memory")
    assert outcome.decided("park")
    assert not decided(outcome, "start")
