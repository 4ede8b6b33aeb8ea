"""Under plain ninja, an edge that is a build of its own gets its compilers guarded."""

import itertools
import math

import pytest
from guarded import decided

from support.projects import hog_command

HEAVY = {"size": 100, "rate": 150, "hold": 0.1}  # Two fit in 300 MiB.
SHOW_HOOK = 'echo "hook: ${LD_PRELOAD:+loaded}"'


def test_an_external_project_finishes_and_is_guarded_from_then_on(guarded, need, ninja, tmp_path):
    need("cmake")
    project = guarded(300).jobs(6, **HEAVY)
    project.write()
    (project / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(outer NONE)
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR} BUILD_IN_SOURCE ON BUILD_ALWAYS ON
          CONFIGURE_COMMAND "" BUILD_COMMAND make -j16 INSTALL_COMMAND "")""")

    def build(folder, **env):
        project.clean()
        script = f"cmake -G Ninja -B {folder} -DCMAKE_MAKE_PROGRAM={ninja} && {ninja} -C {folder}"
        outcome = project.project.spawn(["sh", "-c", script], env).finish()
        outcome.assert_succeeded()
        project.assert_built()
        return outcome.log

    assert build("out").count("running it again with its compilers guarded") == 1
    kills = project.limit.oom_kills()
    assert "again" not in build("out", XDG_CACHE_HOME=str(tmp_path / "empty"))  # By the log.
    assert project.limit.oom_kills() == kills


def test_a_fresh_folder_knows_from_the_store(guarded):
    for reruns in (1, 0):
        project = guarded(300).jobs(3, **HEAVY)
        project.write()
        project.project.edge("done", "make -j3 && touch done")
        assert len(project.project.build().reruns("done")) == reruns


def test_an_edge_that_has_not_died_is_left_alone(guarded):
    project = guarded().jobs(2, size=40, hold=0.3)
    project.write()
    project.project.edge("all", f"make -j2 && {SHOW_HOOK} > all")
    project.project.build()
    assert (project / "all").read_text() == "hook: \n"


def test_compilers_that_the_hook_misses_are_run_one_at_a_time(guarded):
    project = guarded(300).jobs(4, before="env -i ", size=200, rate=300)
    project.write()
    project.project.edge("done", "make -j4 && touch done")
    outcome = project.project.build()
    assert outcome.reruns("done"), "they do not fit together"
    full = sorted((a.grown, a.end) for a in project.project.attempts() if a.end < math.inf)
    assert len(full) == 4 and all(a[1] <= b[0] for a, b in itertools.pairwise(full)), full
    project.assert_built()


def test_an_error_inside_a_guarded_edge_appears_once(guarded):
    project = guarded(300).jobs(4, **HEAVY)
    project.write()
    project.project.edge("done", "make -j4 && echo 'int a = b;' > a.c && cc -c a.c")
    outcome = project.project.run()
    assert outcome.status == 1
    assert len(outcome.reruns("done")) == 1
    assert outcome.log.count("undeclared") == 1


@pytest.mark.parametrize("pool", ["", "console"])
def test_under_the_guard_a_build_in_an_edge_is_guarded_at_once(guarded, ninja, pool):
    project = guarded(300).jobs(4, **HEAVY)
    project.project.edge("done", "make -j4 && touch done", pool=pool)
    project.project.edge("plain.o", hog_command("plain.o"))
    project.project.write()
    outcome = project.build(ninja)
    assert not outcome.reruns("done")
    assert not decided(outcome, "start")
