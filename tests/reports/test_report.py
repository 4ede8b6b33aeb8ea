"""`headroom report` and `headroom doctor`, which need no build folder."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.cgroups import Cgroup, why_no_cgroups


def kept_runs():
    return Path(os.environ["XDG_CACHE_HOME"], "ninja-headroom", "builds-v1")


def test_a_build_is_reported_and_exported_after_its_folder_is_gone(folder, headroom):
    edges = "build light.o: hog\n  mib = 30\nbuild heavy.o: hog light.o\n  mib = 120\n"
    build = folder.at(folder.path / "build").write(edges)
    build.run()
    shutil.rmtree(build.path)

    assert re.search(r"output\n *12\d MiB .* heavy.o\n *3\d MiB .* light.o\n", headroom("report"))
    (kept,) = json.loads(headroom("report", "--json"))["builds"]
    assert (kept["jobs"], kept["heaviest"][0]["output"]) == (2, "heavy.o")

    headroom("report", "--html", "page.html", "--profile", "sizes", "--recording", "jobs.json")
    assert "heavy.o" in (folder.path / "page.html").read_text()
    assert json.loads((folder.path / "jobs.json").read_text())["jobs"][1]["after"] == ["light.o"]
    folder.run("-t", "simulate", "--recording", "jobs.json", "--cores", "2", "--memory", "1G")
    elsewhere = {"XDG_CACHE_HOME": str(folder.path / "empty")}
    sizes = folder.write(edges).sizes(NINJA_MEMORY_PROFILE="sizes", **elsewhere)
    assert sizes["heavy.o"] == pytest.approx(120, rel=0.1)


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is missing")
def test_a_check_of_cmakes_that_fails_is_no_failed_job(folder, headroom):
    (folder.path / "a.cc").write_text("#include <regex>\n")
    (folder.path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nset(CMAKE_CXX_COMPILER_WORKS 1)\nproject(p CXX)\n"
        "include(CheckCXXSourceCompiles)\n"
        'check_cxx_source_compiles("#include <regex>\nnonsense" WORKS)\n'
        "add_library(p OBJECT a.cc)\n"
    )
    script = f"cmake -B out -GNinja -DCMAKE_MAKE_PROGRAM={folder.ninja} && cmake --build out"
    headroom("run", "--", "sh", "-c", script)
    assert any("\nfailed " in run.read_text() for run in kept_runs().iterdir())
    (kept,) = json.loads(headroom("report", "--json"))["builds"]
    assert (kept["failed"], kept["ample_is_lower_bound"]) == (0, False)


def test_an_installer_is_not_given_the_size_of_its_young_children(folder, headroom):
    job = f"{folder.hog} --curve 0.1:12,1:12,1.1:40,2:40 -o $i.o"
    script = f"for i in 0 1 2 3 4 5 6 7 8 9; do {job} & done; wait"
    installer = f"import os, time; held = b'x' * (20 << 20); time.sleep(1); os.system({script!r})"
    headroom("run", "--", sys.executable, "-S", "-c", installer)
    (kept,) = json.loads(headroom("report", "--json"))["builds"]
    assert kept["jobs"] == 11
    assert kept["heaviest"][0]["peak_bytes"] < 50 << 20


def test_the_ninjas_of_one_command_are_one_build_with_one_summary(folder, headroom):
    for name in "ab":
        # Long enough that the wait for memory is worth a summary.
        settings = "  mib = 90\n  hold = 0.8\n  ninja_memory = 100M\n"
        edges = "".join(f"build {name}{i}: hog\n{settings}" for i in "012")
        folder.at(folder.path / name).write(edges)
    script = '"$0" -C a >/dev/null & "$0" -C b >/dev/null; wait'
    said = headroom("run", "--memory", "250M", "sh", "-c", script, folder.ninja)
    assert said.count("headroom: memory peaked at") == 1
    (kept,) = json.loads(headroom("report", "--json"))["builds"]
    assert (kept["jobs"], kept["program"], kept["memory_mattered"]) == (6, "sh", True)


def last_build(headroom):
    return json.loads(headroom("report", "--json", "1"))["builds"][0]


def test_enough_memory_counts_the_driver_and_a_rerun_in_it_is_not_short(folder, headroom):
    if why_no_cgroups() or folder.write("").survey()["processors"] < 2:
        pytest.skip(why_no_cgroups() or "one processor never waits for memory")
    folder.hogs(a="140 --rate 400", b="140 --rate 400")
    (folder.path / "sizes").write_text("a peak=140MiB time=1s\nb peak=140MiB time=1s\n")
    driver = "import subprocess, sys; held = b'x' * (60 << 20); subprocess.check_call(sys.argv[1:])"

    def build_in(mib):
        folder.run("-t", "clean")
        command = [sys.executable, "-c", driver, folder.ninja, "--memory-profile=sizes"]
        with Cgroup(mib) as limit:
            subprocess.run(limit.wrap(command), cwd=folder.path, check=True, start_new_session=True)
        return last_build(headroom)

    tight = build_in(300)
    assert tight["short_seconds"] > 0
    assert tight["ample_bytes"] > (140 + 140 + 60) << 20
    assert folder.survey()["ample_bytes"] == pytest.approx(tight["ample_bytes"], rel=0.02)
    assert build_in(tight["ample_bytes"] >> 20)["short_seconds"] == 0


@pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is missing")
def test_a_job_that_a_cache_served_keeps_its_size_or_else_is_unknown(folder, headroom):
    def build(name, **environment):
        fresh = folder.at(folder.path / name)
        (fresh.path / "big.cc").write_text("#include <regex>\n")
        fresh.write(
            "rule cc\n  command = ccache g++ -c $in -o $out\nbuild big.o: cc big.cc\n"
            "build small: hog\n  mib = 20\n"
        ).run(CCACHE_DIR=str(folder.path / "ccache"), **environment)

    build("miss")
    peak = last_build(headroom)["heaviest"][0]["peak_bytes"]
    assert peak > 40 << 20
    build("hit")
    assert "big.o (from a cache)" in headroom("report")
    assert "\nbig.o peak=" in headroom("report", "--profile", "-")
    served = last_build(headroom)
    assert (served["ample_bytes"] > peak, served["ample_is_lower_bound"]) == (True, False)

    forgetful = {"XDG_CACHE_HOME": str(folder.path / "empty")}
    build("hit elsewhere", **forgetful)
    assert "How much is enough is not known" in headroom("report", **forgetful)
    assert "big.o" not in headroom("report", "--profile", "-", **forgetful)


def test_work_redone_is_processor_time(folder, headroom):
    folder.write(
        "rule once\n  command = test -e tried && touch $out || "
        "{ touch tried; sleep 1; kill -9 $$$$; }\nbuild a: once\nbuild b: hog\n  mib = 30\n"
    ).run()
    build = last_build(headroom)
    assert (build["deaths"], build["lost_seconds"] < 0.3) == (1, True)


def test_what_is_kept_is_private_and_bounded(folder):
    folder.hogs(first=30).run()
    assert stat.S_IMODE(kept_runs().stat().st_mode) == 0o700
    (run,) = kept_runs().iterdir()
    for i in range(600):
        shutil.copy(run, kept_runs() / f"{1_000_000_000_000 + i}-1")
    folder.hogs(second=30).run()
    assert len(list(kept_runs().glob("[0-9]*"))) == 500
    assert run.exists()


def test_a_run_stored_in_version_1_opens(headroom):
    kept_runs().mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "fixtures/run-v1.txt", kept_runs() / "1700000000000-1")
    (kept,) = json.loads(headroom("report", "--json"))["builds"]
    assert (kept["program"], kept["jobs"], kept["evictions"]) == ("pip", 2, 1)
    assert (kept["lost_seconds"], kept["heaviest"][0]["output"]) == (1.5, "my a.o")


def test_nothing_to_report_and_bad_requests_are_explained(folder, headroom):
    assert "no build has been kept" in headroom("report", code=125)
    assert json.loads(headroom("report", "--json")) == {"version": 1, "builds": []}
    folder.hogs(a=30).run()
    (kept_runs() / "1700000000000-1").write_bytes(b"\xff\x00 torn")
    assert "only 1 build can be shown" in headroom("report", "2", code=125)
    assert "'last'" in headroom("report", "last", code=125)
    assert "missing/page.html" in headroom("report", "--html", "missing/page.html", code=125)


def test_doctor_says_what_a_build_would_find(headroom, ninja, stock):
    if why_no_cgroups():
        pytest.skip(why_no_cgroups())
    with Cgroup(300) as limit:
        said = headroom("doctor", wrap=limit.wrap, PATH=f"{stock.parent}:{os.environ['PATH']}")
    assert re.search(rf"Limit: +300 MiB \({limit.directory}/", said)
    assert re.search(r"Swap: +none", said)
    assert re.search(r"One kill: +ends only its victim", said)
    assert re.search(rf"pip: +picks {stock} .*does not watch memory", said)

    said = headroom("doctor", PATH=str(ninja.parent), NINJA_MEMORY_SPILL="/dev/shm")
    assert re.search(rf"CMake: +picks {ninja}-build \([^)]*headroom[^)]*\)\n", said)
    assert "/dev/shm is in memory, not on a disk" in said
