"""`headroom.profile` at the top of a package, made on one machine and found on another."""

import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig

import pytest

from support.cgroups import Cgroup, why_no_cgroups

HEAVY_SOURCE = "#include <regex>\n"
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
set(CMAKE_CXX_COMPILER_WORKS 1)
set(CMAKE_CXX_ABI_COMPILED 1)
project(p CXX)
add_library(k OBJECT src/a.cc)
"""
MESON_BUILD = """project('p', 'cpp')
shared_module('k.' + get_option('tag'), 'src/a.cc', name_prefix: '')
"""
SETUP_PY = """from setuptools import Extension, setup
setup(name="p", ext_modules=[Extension("k", ["src/a.cc"])])
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is missing")


def package(folder, name, files):
    top = folder.at(folder.path / name)
    (top.path / "src").mkdir()
    for path, text in {"src/a.cc": HEAVY_SOURCE, **files}.items():
        (top.path / path).write_text(text)
    return top


def ship(folder, headroom, monkeypatch, files):
    """Gives another user's copy of the package, with the last build's profile and no history."""
    user = package(folder, "download", files)
    assert "with the sizes of" in headroom("report", "--profile", user.path / "headroom.profile")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder.path / "users-cache"))
    return user


def assert_compile_was_known(decisions):
    assert re.search(r"a(\.cc)?\.o: .*expects \d+ MiB \(learned\)", decisions), decisions


def test_cmake_finds_it_from_a_build_folder_elsewhere(folder, headroom, monkeypatch):
    need("cmake")

    def build(top, place):
        generator = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={folder.ninja}"]
        subprocess.run(["cmake", *generator, "-S", top.path, "-B", place], check=True)
        return folder.run("-C", place, "-d", "memory").stderr

    files = {"CMakeLists.txt": CMAKE_LISTS}
    assert "(learned)" not in build(package(folder, "checkout", files), folder.path / "checkout/b")
    user = ship(folder, headroom, monkeypatch, files)
    assert_compile_was_known(build(user, folder.path / "elsewhere"))


def test_meson_finds_it_for_another_python_and_processor(folder, headroom, monkeypatch):
    need("meson")
    monkeypatch.setenv("NINJA", str(folder.ninja))

    def build(top, place, tag):
        subprocess.run(["meson", "setup", f"-Dtag={tag}", place, top.path], check=True)
        return folder.run("-C", place, "-d", "memory").stderr

    files = {"meson.build": MESON_BUILD, "meson_options.txt": "option('tag', type: 'string')\n"}
    top = package(folder, "checkout", files)
    build(top, top.path / ".mesonpy-x1", "cpython-311-x86_64-linux-gnu")
    user = ship(folder, headroom, monkeypatch, files)
    assert_compile_was_known(build(user, folder.path / "b", "cpython-313t-aarch64-linux-musl"))


def test_the_guard_finds_it_under_setuptools(folder, headroom, monkeypatch):
    pytest.importorskip("setuptools")

    def build(top, platform):
        script = f'cd "$0" && _PYTHON_HOST_PLATFORM={platform} "$1" setup.py -q build_ext'
        return headroom("run", "--explain", "sh", "-c", script, top.path, sys.executable)

    files = {"setup.py": SETUP_PY}
    assert "(learned)" not in build(package(folder, "checkout", files), sysconfig.get_platform())
    assert_compile_was_known(build(ship(folder, headroom, monkeypatch, files), "linux-s390x"))


def test_it_serves_absolute_outputs_as_torch_writes_them_and_links_too(
    folder, headroom, monkeypatch
):
    def configure(top, place):
        return folder.at(place).write(
            f"build {place}/k.so: hog {place}/src/a.o\n  mib = 40\n"
            f"build {place}/src/a.o: hog {top.path}/src/a.cc\n  mib = 80\n"
        )

    top = package(folder, "checkout", {})
    configure(top, top.path / "build/temp.linux-x86_64-cpython-311").run()
    user = ship(folder, headroom, monkeypatch, {})
    edges = configure(user, folder.path / "tmpk3j.build-temp").survey()["edges"]
    assert [edge["source"] for edge in edges] == ["profile", "profile"]
    assert [edge["peak_bytes"] >> 20 for edge in edges] == pytest.approx([80, 40], rel=0.15)


@pytest.mark.parametrize("guarded", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_made_with_sccache_serves_without_it(folder, headroom, monkeypatch, guarded):
    need("sccache")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCCACHE_SERVER_PORT", str(probe.getsockname()[1]))
    monkeypatch.setenv("SCCACHE_DIR", str(folder.path / "sccache"))
    monkeypatch.setenv("SCCACHE_CONF", str(folder.path / "absent"))
    manifest = "rule cc\n  command = {} g++ -c $in -o $out\nbuild a.o: cc src/a.cc\n"
    top = package(folder, "checkout", {"build.ninja": manifest.format("sccache")})
    (top.path / "src/a.cc").write_text(HEAVY_SOURCE + 'std::regex pattern("a");\n')
    # As in CI, no server runs yet, so the first client starts one.
    try:
        if guarded:
            headroom("run", "env", "-C", top.path, "sccache", "g++", "-c", "src/a.cc", "-o", "a.o")
        else:
            top.run()
    finally:
        subprocess.run(["sccache", "--stop-server"], capture_output=True, check=False)
    assert "memory is not the bottleneck" in headroom("report")
    user = ship(folder, headroom, monkeypatch, {"build.ninja": manifest.format("")})
    assert user.sizes()["a.o"] > 64


@pytest.mark.parametrize(
    ("contents", "known", "trouble"),
    [
        ("\ufeffa peak = 1.5 gb\r\n".encode(), {"a"}, None),
        (b"<<<<<<< HEAD\na peak=90M\n=======\nb peak=9", {"a"}, "headroom.profile:1: expected"),
        ("a peak=90M\n".encode("utf-16"), set(), "save it as UTF-8"),
        (b"# ninja memory profile v9\na peak=90M\n", set(), "version 1, not 9"),
        (b"a peak=90M\n" * 800_000, set(), "8 MiB"),
    ],
    ids=["windows", "conflict", "utf-16", "newer", "huge"],
)
def test_a_build_takes_what_it_can_read_and_the_tools_name_the_rest(
    folder, headroom, contents, known, trouble
):
    (folder.path / "headroom.profile").write_bytes(contents)
    folder.write("hold = 0\nbuild a: hog\n  mib = 1\nbuild b: hog\n  mib = 1\n")
    assert set(folder.sizes()) == known
    for said in folder.run("-t", "memory").stdout, headroom("doctor"):
        (line,) = re.findall(rf"Profile: +{folder.path}/headroom.profile.*", said)
        assert trouble in line if trouble else "passed over" not in line
    assert (folder.run().stderr, headroom("run", "true")) == ("", "")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(path, path)])
def test_what_only_has_its_name_does_no_harm(folder, make):
    make(folder.path / "headroom.profile")
    assert folder.hogs(a=1).run().stderr == ""


@pytest.mark.parametrize("spill", ["on", pytest.param("off", marks=pytest.mark.slow)])
def test_a_stale_one_costs_only_time_and_only_once(folder, spill):
    if why_no_cgroups():
        pytest.skip(why_no_cgroups())
    (folder.path / "headroom.profile").write_text(
        "a peak=1M\nb peak=1M time=0.1s\nc peak=9000T time=999999999s\nd at_least=900G\n"
        "e peak=1G threads=9000 guarded=1\ngone peak=1G\n"
    )
    sizes = {"a": 130, "b": 130, "c": 40, "d": 40, "e": 1}
    with Cgroup(220) as limit:
        first = folder.at(folder.path / "first").hogs(**sizes)
        first.run("-j8", wrap=limit.wrap, NINJA_MEMORY_SPILL=spill)
    assert all((first.path / name).exists() for name in sizes)
    assert folder.at(folder.path / "second").hogs(**sizes).sizes()["a"] > 100


def test_the_nearest_counts_and_none_in_a_shared_folder(folder):
    top = package(folder, "top", {"headroom.profile": "a peak=1G\nb peak=1G\n"})
    (top.path / "src/headroom.profile").write_text("a peak=2G\n")
    (folder.path / "headroom.profile").write_text("c peak=3G\n")
    top.write("".join(f"build {name}: hog src/a.cc\n" for name in "abc"))
    assert top.sizes() == {"a": 2048, "b": 1024, "c": 3072}
    folder.path.chmod(0o1777)
    assert top.sizes() == {"a": 2048, "b": 1024}
