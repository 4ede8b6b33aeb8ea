"""Builds that are killed unguarded finish under `headroom run`."""

import os
import re
import signal
import subprocess

import pytest
from guarded import decided, seen_by_user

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


def crowd(project, feed="{}"):
    """Two jobs outgrow their guesses side by side, and only one can finish."""
    old = hog_command("old.o", size=220, rate=150, after="begin", partial=True)
    young = hog_command("young.o", size=220, rate=150, after="begin", partial=True)
    project.rules["old.o"] = old
    project.rules["young.o"] = f"until [ -e old.o ]; do sleep .01; done; {feed.format(young)}"
    project.rules["begin"] = "until [ -e young.o ]; do sleep .01; done; echo complete > begin"


@pytest.mark.usefixtures("without_disk")
def test_a_job_is_evicted_and_run_again_unnoticed(guarded):
    project = guarded(300)
    crowd(project)
    outcome = project.build()
    assert decided(outcome, "evict"), outcome
    assert all(line.startswith("headroom") for line in outcome.log.splitlines())


@pytest.mark.parametrize("feed", ["echo source | {} -", "echo source | {}", "{} < Makefile"])
def test_a_job_that_reads_stdin_is_never_evicted(guarded, feed):
    project = guarded(300)
    crowd(project, feed)
    assert set(decided(project.build(), "park")) == {"young.o"}
    assert len(project.attempts("young.o")) == 1


def test_a_job_larger_than_the_memory_is_spilled_and_next_time_at_once(guarded):
    project = guarded(100).jobs(1, size=200, rate=400)
    assert "headroom: job0.o needs more than" in project.run().log
    project.assert_built()
    project.clean()
    assert "spilling it to" in project.build().log
    assert len(project.attempts()) == 1


def test_a_job_that_cannot_fit_fails_and_leaves_no_output(guarded):
    limit = 600 if SANITIZED else 100
    project = guarded(limit).jobs(1, size=2 * limit, rate=400, partial=True)
    outcome = project.run(options=["--memory-spill=off"])
    assert outcome.status == 2
    assert "headroom: error: job0.o does not fit in memory" in outcome.log
    assert not (project / "job0.o").exists()


def test_a_budget_is_kept_and_shared_with_a_ninja_inside(guarded, ninja):
    project = guarded().jobs(4, size=100, rate=400, hold=0.2)
    inner = Manifest()
    for i in range(4):
        inner.edge(f"edge{i}.o", hog_command(f"edge{i}.o", size=100, rate=400, hold=0.2))
    (project / "build.ninja").write_text(inner.text)
    script = f"make -j4 & {ninja} -j4 && wait $!"
    project.build("sh", "-c", script, options=("--memory", "280M"))
    finished = [a for a in project.attempts() if a.grown < a.end < float("inf")]
    assert max(sum(b.grown <= a.grown < b.end for b in finished) for a in finished) <= 2


@pytest.mark.parametrize("which", ["ninja", "stock"])
def test_a_ninja_inside_is_governed_once(guarded, request, headroom, which):
    project = guarded(300)
    inner = Manifest().jobs(5, **HEAVY)
    inner.edge("launched.o", f"env -i {headroom} {hog_command('launched.o', **HEAVY)}")
    (project / "build.ninja").write_text(inner.text)
    options = ["-d", "memory"] if which == "ninja" else []
    outcome = project.build(request.getfixturevalue(which), "-j64", *options)
    by_guard, by_ninja = set(decided(outcome, "start")), set(outcome.decided("start"))
    expected = set(inner.outputs)
    assert (by_guard, by_ninja) == ((set(), expected) if which == "ninja" else (expected, set()))


@pytest.mark.parametrize("tool", ["g++", "hog"])
def test_what_the_hook_misses_is_paused_and_reported(guarded, tool):
    project = guarded(300).jobs(3, before="env -i ", tool=tool, size=120, rate=60)
    outcome = project.build()
    assert len(project.attempts()) == 3
    assert decided(outcome, "pause")
    assert re.search(rf"the hook missed \d jobs?, such as {re.escape(tool)}", seen_by_user(outcome))


def test_the_launcher_finds_the_guard_without_an_environment(guarded, headroom):
    project = guarded(300).jobs(6, before=f"env -i {headroom} ", tool="hog", **HEAVY)
    outcome = project.build()
    assert set(decided(outcome, "start")) == set(project.rules)
    assert "missed" not in outcome.log


def test_the_launcher_and_the_hook_make_one_job(guarded, headroom):
    project = guarded().jobs(1, before=f"{headroom} ")
    assert decided(project.build(), "start") == ["job0.o"]


def test_with_no_guard_the_launcher_only_runs_the_compiler(guarded, headroom):
    project = guarded().jobs(2, before=f"{headroom} ")
    project.write()
    outcome = project.project.spawn(["make"]).finish()
    assert (outcome.status, outcome.log) == (0, "")
    project.assert_built()


def test_configuring_under_the_guard_leaves_no_trace(guarded, need, headroom):
    need("cmake")
    project = guarded()
    (project / "a.c").write_text("int main() { return 0; }\n")
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(a a.c)\n"
    )
    outcome = project.run("sh", "-c", "cmake -B out -G 'Unix Makefiles' && make -C out -j8")
    assert outcome.status == 0, outcome
    assert decided(outcome, "start")[-2:] == ["CMakeFiles/a.dir/a.c.o", "a"]
    search = ["grep", "-rlE", "HEADROOM_|ninja-headroom", project / "out"]
    assert subprocess.run(search, capture_output=True, check=False).stdout == b""


def test_cargo_does_not_notice_a_rerun_and_has_nothing_left_to_do(guarded, need, tmp_path):
    need("cargo", "gcc")
    project = guarded()
    (project / "Cargo.toml").write_text('[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n')
    for name, uses in (("a", ""), ("b", 'a = { path = "../a" }')):
        (project / name / "src").mkdir(parents=True)
        (project / name / "src/lib.rs").write_text("pub fn f() { let unused = 1; }\n")
        (project / name / "Cargo.toml").write_text(
            f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'
            f"[dependencies]\n{uses}\n"
        )
    # Crate a's first rustc has done all, and announced its metadata, when it is killed.
    (tmp_path / "late.c").write_text("""
        #include <fcntl.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        __attribute__((destructor)) static void Die(void) {
          const char* crate = getenv("CARGO_CRATE_NAME");
          if (!crate || strcmp(crate, "a") || open("died", O_CREAT | O_EXCL, 0600) < 0) return;
          const char* dependent_ran = "ls target/debug/deps/libb*.rmeta >/dev/null 2>&1";
          for (int i = 0; i < 3000 && system(dependent_ran) != 0; ++i) usleep(10000);
          raise(SIGKILL);
        }""")
    subprocess.run(["gcc", "-shared", "-fPIC", "late.c", "-o", "late.so"], cwd=tmp_path, check=True)
    command = ("cargo", "build", "--offline", "-j2")
    outcome = project.run(*command, env={"LD_PRELOAD": str(tmp_path / "late.so")})
    assert outcome.status == 0, outcome
    starts = [name for name in decided(outcome, "start") if name in "ab"]
    assert starts == ["a", "b", "a"], outcome
    assert outcome.log.count("warning: unused variable") == 2
    again = project.project.spawn(command).finish()
    assert again.status == 0
    assert "Compiling" not in again.log


def test_when_the_guard_dies_waiting_compilers_run_on(guarded):
    project = guarded().jobs(6, size=60, until="go")
    build = project.start(options=("--memory", "100M"))
    wait_for(lambda: len(project.shims()) == 6 and project.attempts(), "all to be offered")
    build.process.kill()
    wait_for(lambda: most_at_once(project.attempts()) == 6, "all to run")
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "make to end")
    project.assert_built()


@pytest.mark.parametrize("before", ["", "env -i "])
@pytest.mark.usefixtures("without_disk")
def test_when_the_guard_dies_paused_compilers_go_on(guarded, before):
    project = guarded().jobs(3, before=before, size=150, rate=100, until="go")
    build = project.start(options=("--memory", "200M"))
    wait_for(lambda: ("g++", "T") in project.processes().values(), "a pause")
    build.process.kill()
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "make to end")
    project.assert_built()


def test_when_a_shim_dies_its_compiler_and_its_half_made_output_go_too(guarded):
    project = guarded().jobs(1, partial=True, mark="began", until="never")
    project.rules["job0.o"] += " && true"  # Behind a shell, make does not see the signal.
    build = project.start()
    wait_for((project / "began").exists, "the job to start")
    os.kill(project.shims()[0], signal.SIGKILL)
    assert build.finish().status == 2
    assert not (project / "job0.o").exists()
    assert not project.processes()
