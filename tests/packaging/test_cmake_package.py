"""What CMake installs and packs, and the library as another project sees it."""

import re
import shutil
import tarfile

import pytest
from distributions import ROOT, run

from support.projects import SANITIZED


@pytest.fixture(scope="module")
def build_folder(ninja):
    if not (ninja.parent / "cmake_install.cmake").exists():
        pytest.skip("the binary under test was not built by CMake")
    run("cmake", "--build", ninja.parent, "--target", "headroom")
    return ninja.parent


@pytest.fixture(scope="module")
def prefix(build_folder, tmp_path_factory):
    """An installation that has been moved, as an unpacked tarball is."""
    parent = tmp_path_factory.mktemp("install")
    run("cmake", "--install", build_folder, "--prefix", parent / "first")
    return (parent / "first").rename(parent / "moved")


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_installed_files(prefix, version):
    assert {name for name in files_under(prefix) if not name.startswith("lib")} == {
        "bin/headroom",
        "bin/ninja",
        "bin/ninja-build",
        "include/headroom/engine/headroom.h",
        "include/headroom/engine/memory_events.h",
        "share/bash-completion/completions/headroom",
        "share/bash-completion/completions/ninja",
        "share/doc/Headroom/LICENSE",
        "share/man/man1/headroom.1",
        "share/man/man1/ninja.1",
        "share/zsh/site-functions/_ninja",
    }
    units = {"headroom-distccd.service", "headroom-iceccd.service"}
    assert files_under(prefix / "lib/systemd/system") == units
    assert run(prefix / "bin/ninja-build", "--version").strip() == version


def test_tarball_holds_the_same(build_folder, prefix, version, tmp_path):
    run("cpack", "--config", build_folder / "CPackConfig.cmake", "-B", tmp_path)
    (tarball,) = tmp_path.glob(f"headroom-{version.partition('-')[2]}-linux-*.tar.gz")
    with tarfile.open(tarball) as archive:
        files = {entry.name.partition("/")[2] for entry in archive if not entry.isdir()}
    assert files == files_under(prefix)


@pytest.mark.parametrize(("name", "status"), [("ninja", 1), ("headroom", 0)])
def test_man_page_covers_the_usage_text(ninja, name, status):
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    page = run("groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=999n", ROOT / f"doc/{name}.1")
    assert "warning:" not in page
    pattern = r"(?<![\w-])--?[a-zA-Z][a-z-]*|NINJA_\w+"
    usage = run(ninja.with_name(name), "--help", status=status)
    assert set(re.findall(pattern, usage)) <= set(re.findall(pattern, page))


def check_example(ninja, hog, directory, *options):
    """Builds the example with our ninja, then has the example build within a budget."""
    generator = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
    run("cmake", "-S", ROOT / "misc/embed", "-B", directory / "example", *generator, *options)
    run("cmake", "--build", directory / "example")
    (directory / "build.ninja").write_text(
        f"ninja_memory = 150M\nrule cc\n command = {hog} --hold 0.1 -o $out\n"
        "build a: cc\nbuild b: cc\n"
    )
    events = run(directory / "example/embed", directory, 200).split()
    assert events[::2] == ["started", "finished", "started", "finished"]
    assert sorted(events[1::2]) == ["a", "a", "b", "b"]


def test_example_against_the_installed_package(prefix, hog, tmp_path):
    flags = "-fsanitize=address,undefined" if SANITIZED else ""
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={flags}"]
    check_example(prefix / "bin/ninja", hog, tmp_path, *options)


@pytest.mark.slow
def test_example_through_add_subdirectory(ninja, hog, tmp_path):
    check_example(ninja, hog, tmp_path, f"-DHEADROOM_SOURCE={ROOT}", "-DCMAKE_UNITY_BUILD=ON")
    assert not (tmp_path / "example/headroom/ninja").exists()
