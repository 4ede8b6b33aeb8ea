"""Sizes that outlive a build folder: the per-user history, and profiles."""

import os
import re
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest


def pip_folder(folder, source="int a;", mib=60):
    """A project in a random place, whose output is named after that place, as setuptools does."""
    root = folder.path / f"pip-req-build-{uuid.uuid4().hex[:8]}"
    build = folder.at(root / "build" / "temp")
    (root / "main.cc").write_text(source)
    return build.write(f"build {build.path}{root}/main.o: hog {root}/main.cc\n  mib = {mib}\n")


def test_a_job_is_known_in_a_new_random_folder_but_not_in_another_project(folder):
    pip_folder(folder).run()
    (edge,) = pip_folder(folder).survey()["edges"]
    assert edge["source"] == "history"
    assert edge["peak_bytes"] == pytest.approx(60 << 20, rel=0.15)
    assert pip_folder(folder, source="int b;").sizes() == {}


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is missing")
def test_a_cmake_project_with_an_outside_source_is_known_in_a_new_folder(folder):
    def configure():
        outside, project, build = (folder.at(folder.path / uuid.uuid4().hex[:8]) for _ in range(3))
        (outside.path / "a.cc").write_text("#include <regex>\n")  # Large enough to be stored.
        (project.path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.16)\nset(CMAKE_CXX_COMPILER_WORKS 1)\n"
            f"project(p CXX)\nadd_library(p OBJECT {outside.path}/a.cc)\n"
            f"target_include_directories(p PRIVATE . {outside.path})\n"
        )
        generator = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={folder.ninja}"]
        subprocess.run(["cmake", *generator, project.path], cwd=build.path, check=True)
        return build

    configure().run()
    assert [Path(output).name for output in configure().sizes()] == ["a.cc.o"]


def test_a_build_that_is_killed_leaves_what_it_had_seen(folder):
    statement = f"build a: hog\n  mib = 200\n  hold = 0 --until {folder.path}/release\n"
    first = folder.at(folder.path / "first").write(statement)
    second = folder.at(folder.path / "second").write(statement)
    with subprocess.Popen([folder.ninja], cwd=first.path) as build:
        deadline = time.monotonic() + 60
        while second.sizes().get("a", 0) < 100 and time.monotonic() < deadline:
            time.sleep(0.2)
        build.send_signal(signal.SIGKILL)
    (folder.path / "release").touch()
    (edge,) = second.survey()["edges"]
    assert edge["lower_bound"]
    assert 100 << 20 <= edge["peak_bytes"] <= 230 << 20


@pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is missing")
def test_a_cache_hit_does_not_replace_what_the_real_compile_taught(folder):
    (folder.path / "a.cc").write_text("#include <regex>\n")
    folder.write("rule cc\n  command = ccache g++ -c $in -o $out\nbuild a.o: cc a.cc\n")
    learned = []
    for _ in "miss", "hit":
        folder.run(CCACHE_DIR=str(folder.path / "ccache"))
        learned.append((folder.sizes(), folder.run("-t", "memory", "--export", "-").stdout))
        (folder.path / "a.o").unlink()
    assert learned[0][0]["a.o"] > 32
    assert learned[1] == learned[0]


def test_a_small_job_is_not_learned_at_the_size_of_a_large_ninja(folder):
    wanted = "".join(f"build o{i}: t\ndefault o{i}\n" for i in range(16))
    others = "".join(f"build f{i}.o: t f{i}.cc\n  x = {'-Ia' * 99}{i}\n" for i in range(100_000))
    folder.write("rule t\n  command = sleep 0.2; : >$out\n" + wanted + others).run("-j16")
    assert 0 < max(folder.sizes().values()) < 16


def test_concurrent_builds_all_leave_their_sizes(folder):
    names = [[f"job{build}_{i}" for i in range(4)] for build in range(4)]
    builds = [folder.at(folder.path / own[0]).hogs(**dict.fromkeys(own, 36)) for own in names]
    running = [subprocess.Popen([folder.ninja, "-j4"], cwd=build.path) for build in builds]
    assert [process.wait() for process in running] == [0] * 4
    everything = {name: 36 for own in names for name in own}
    assert folder.hogs(**everything).sizes() == pytest.approx(everything, rel=0.2)


@pytest.mark.parametrize("home", ["", "{}/missing", "{}/build.ninja", "/proc"])
def test_all_else_works_without_a_usable_home(folder, home):
    environment = {"HOME": home.format(folder.path), "XDG_CACHE_HOME": ""}
    done = folder.hogs(a=40).run(**environment)
    assert (len(done.stdout.splitlines()), done.stderr) == (1, "")
    assert folder.sizes(**environment) == pytest.approx({"a": 40}, rel=0.2)
    assert not (folder.path / "missing").exists()


def test_a_damaged_history_is_passed_over(folder):
    folder.hogs(a=40).run()
    (shard,) = Path(os.environ["XDG_CACHE_HOME"]).glob("*/history-*/*")
    shard.write_bytes(shard.read_bytes().replace(b"MiB", bytes(range(256))))
    fresh = folder.at(folder.path / "fresh").hogs(a=40)
    assert fresh.sizes() == {}
    assert fresh.run().stderr == ""


def test_a_profile_makes_a_fresh_container_start_warm(folder):
    first, second = (folder.at(folder.path / name).hogs(b=100, a=100) for name in "12")
    profile = folder.path / "memory.profile"
    first.run()
    first.run("-t", "memory", "--export", profile)
    text = profile.read_text()
    assert text.startswith("# ninja memory profile v1\n")
    assert [line.split()[0] for line in text.splitlines() if line[0] != "#"] == ["a", "b"]
    assert first.run("-t", "memory", "--export", "-").stdout == text

    profile.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    container = {"NINJA_MEMORY_PROFILE": str(profile), "XDG_CACHE_HOME": "/proc"}
    assert {edge["source"] for edge in second.survey(**container)["edges"]} == {"profile"}
    decisions = second.run("-j2", "--memory=150M", "-d", "memory", **container).stderr
    assert re.search(r"start \w: expects 1\d\d MiB \(learned\).*\n.* hold \w: ", decisions)


def test_a_bad_profile_stops_the_build_and_names_its_line(folder):
    (folder.path / "sizes").write_text("\na peak=6\n")
    done = folder.hogs(a=1).run("--memory-profile=sizes", code=1)
    assert "sizes:2: '6' has no unit" in done.stdout + done.stderr
    assert not (folder.path / "a").exists()
