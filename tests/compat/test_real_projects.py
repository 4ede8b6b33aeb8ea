"""Other people's projects, from Debian, build with our ninja and pass their own tests."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# GoogleTest's whole suite takes the best part of an hour of CPU; these cover each library.
GOOGLETEST_PROGRAMS = ["gtest_unittest", "gtest_main_unittest", "gmock-cardinalities_test"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, check=False, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout


@pytest.fixture(scope="module")
def source_package(tmp_path_factory):
    """Unpacks a source package, through a private copy of apt's settings and lists."""
    sources = Path("/etc/apt/sources.list.d")
    if not shutil.which("dpkg-source") or not list(sources.glob("*.sources")):
        pytest.skip("source packages need apt with deb822 sources, and dpkg-dev")
    apt = tmp_path_factory.mktemp("apt")
    for folder in ("sources", "lists/partial", "cache"):
        (apt / folder).mkdir(parents=True)
    for name in ("debian.sources", "ubuntu.sources"):
        if (sources / name).exists():
            text = re.sub(r"(?m)^Types:.*", "Types: deb-src", (sources / name).read_text())
            (apt / "sources" / name).write_text(text)
    apt_get = ["apt-get", "-oDir::Etc::SourceList=/dev/null"]
    apt_get += [f"-oDir::Etc::SourceParts={apt}/sources", f"-oDir::State::Lists={apt}/lists"]
    apt_get += [f"-oDir::Cache={apt}/cache"]
    run(*apt_get, "update")

    def unpack(name):
        run(*apt_get, "source", name, cwd=apt)
        return next(path for path in apt.glob(f"{name}-*") if path.is_dir())

    return unpack


def build_and_compare(ninja, stock, folder, *targets):
    run(ninja, "-C", folder, *targets)
    for program in (ninja, stock):
        assert b"no work to do" in run(program, "-C", folder, *targets)
    for tool in (["compdb"], ["compdb", "-x"], ["commands"], ["deps"]):
        ours = run(ninja, "-C", folder, "-t", *tool)
        assert len(ours) > 1000
        assert ours == run(stock, "-C", folder, "-t", *tool)


def configure_with_cmake(ninja, source, folder, *options):
    run("cmake", "-S", source, "-B", folder, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", *options)


def test_googletest(ninja, stock, tmp_path):
    source = Path("/usr/src/googletest")
    if not source.exists():
        pytest.skip("Debian's googletest package is not installed")
    configure_with_cmake(
        ninja, source, tmp_path, "-Dgtest_build_tests=ON", "-Dgmock_build_tests=ON"
    )
    build_and_compare(ninja, stock, tmp_path, *GOOGLETEST_PROGRAMS)
    report = run("ctest", "-R", f"^({'|'.join(GOOGLETEST_PROGRAMS)})$", cwd=tmp_path)
    assert f"0 tests failed out of {len(GOOGLETEST_PROGRAMS)}".encode() in report


def test_cjson_with_cmake(ninja, stock, source_package, tmp_path):
    configure_with_cmake(ninja, source_package("cjson"), tmp_path, "-DENABLE_CJSON_UTILS=ON")
    build_and_compare(ninja, stock, tmp_path)
    assert b"100% tests passed" in run("ctest", cwd=tmp_path)


def test_fribidi_with_meson(ninja, stock, source_package, tmp_path):
    if not shutil.which("meson"):
        pytest.skip("meson is not installed")
    environment = {**os.environ, "NINJA": str(ninja)}
    source = source_package("fribidi")
    run("meson", "setup", "-Ddocs=false", "--buildtype=plain", tmp_path, source, env=environment)
    build_and_compare(ninja, stock, tmp_path)
    report = run("meson", "test", "-C", tmp_path, "--timeout-multiplier=10", env=environment)
    assert re.search(rb"Ok: +[1-9]", report)
