"""An attempt that does not count takes away the folders and links that it made, and no more."""

import os
import signal
import subprocess

import pytest
from trust_folder import finish, let_the_clock_tick, namespaces, process_state, wait_until

# The first attempt gets no further than this.
STALL = "if mkdir tried 2>/dev/null; then echo $$$$ > pid; exec sleep 100; fi"


def need_birth_times(folder):
    if subprocess.check_output(["stat", "-c", "%W", folder.path], text=True).strip() == "0":
        pytest.skip("this file system keeps no birth times")


@pytest.fixture(params=["job killed", "interrupted", "ninja killed"])
def build_twice(request, folder):
    """Builds, with the attempt that stalls cut short in one of three ways."""

    def build(*arguments, once=lambda: True):
        process = folder.start("-j4", *arguments)
        job = folder.read_when_written("pid")
        wait_until(once)
        if request.param == "job killed":
            os.kill(int(job), signal.SIGKILL)
            status, output = finish(process)
            assert status == 0, output
        else:
            process.send_signal(signal.SIGINT if request.param == "interrupted" else signal.SIGKILL)
            finish(process)
            wait_until(lambda: process_state(job) is None)
            folder.build(*arguments)

    if request.param == "ninja killed":
        need_birth_times(folder)
    return build


@pytest.mark.parametrize("outputs", ["out", "stamp out", "out out/deep/data"])
def test_a_new_folder_goes(folder, build_twice, outputs):
    folder.manifest(
        "build build.ninja: phony always\nbuild always: phony build.in\n"
        f"build {outputs}: run\n"
        f"  cmd = mkdir -p out/deep; echo one >> out/deep/extra; {STALL};"
        " touch stamp out/deep/data\n"
    )
    (folder / "build.in").touch()
    build_twice("out")
    assert (folder / "out/deep/extra").read_text() == "one\n"


def test_a_link_goes_but_not_what_it_leads_to(folder, build_twice):
    (folder / "data").mkdir()
    (folder / "data/file").write_text("kept")
    folder.manifest(
        "build link out: run\n"
        f"  cmd = set -e; ln -sT data link; mkdir out; ln -s ../data out/link; {STALL}\n"
    )
    build_twice()
    assert os.listdir(folder / "data") == ["file"]


def test_a_folder_that_was_there_stays(folder, build_twice):
    folder.manifest(
        "build first: run\n  cmd = touch first; mkdir out; echo kept > out/file\n"
        f"build out stamp: run first\n  cmd = touch out/new; {STALL}; touch stamp\n"
    )
    build_twice()
    assert (folder / "out/file").read_text() == "kept\n"


def test_a_folder_that_replaced_an_older_one_goes(folder, build_twice):
    need_birth_times(folder)
    (folder / "out").mkdir()
    folder.manifest(
        "build out: run\n"
        f"  cmd = [ -e tried ] || rmdir out; mkdir -p out; echo one >> out/file; {STALL}\n"
    )
    build_twice()
    assert (folder / "out/file").read_text() == "one\n"


def test_what_was_moved_into_a_new_folder_stays(folder, build_twice):
    need_birth_times(folder)
    (folder / "old").write_text("kept")
    let_the_clock_tick()
    folder.manifest(
        f"build out: run\n  cmd = mkdir -p out; mv old out; echo one >> out/new; {STALL}\n"
    )
    build_twice()
    assert (folder / "out/old").read_text() == "kept"
    assert (folder / "out/new").read_text() == "one\n"


def test_a_folder_that_another_edge_wrote_into_stays(folder, build_twice):
    folder.manifest(
        f"build out: run\n  cmd = mkdir -p out; {STALL}\n"
        "build gate: run\n  cmd = until [ -e pid ]; do sleep 0.01; done; touch gate\n"
        "build out/other: run gate\n  cmd = echo other >> ran; touch out/other out/aside\n"
        "build last: run out/other\n  cmd = touch last\n"
    )
    build_twice(once=(folder / "last").exists)
    assert sorted(os.listdir(folder / "out")) == ["aside", "other"]
    assert (folder / "ran").read_text() == "other\n"


def test_a_mount_in_a_new_folder_is_not_entered(folder):
    folder.manifest(
        "build out: run\n  cmd = [ ! -e out ] || exit 0; mkdir -p data out/mount;"
        " echo kept > data/file; mount --bind data out/mount || exit 77; kill -9 $$$$\n"
    )
    status, output = folder.run(before=namespaces("--mount"))
    if status == 77:
        pytest.skip("cannot bind a mount")
    assert "remove(out/mount): " in output
    assert (folder / "data/file").read_text() == "kept\n"


@pytest.mark.parametrize("binding", ["generator = 1", "x = y"])
def test_the_manifest_stays(folder, build_twice, binding):
    (folder / "in").touch()
    folder.manifest(
        "build a: run\n  cmd = touch a\n"
        f"build build.ninja: run in\n  {binding}\n"
        f"  cmd = cp build.ninja new; mv new build.ninja; {STALL}; touch finished\n"
    )
    os.utime(folder / "build.ninja", (1000, 1000))
    build_twice("a")
    assert (folder / "finished").exists()
    assert (folder / "a").exists()
