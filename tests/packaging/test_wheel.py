"""Each way to install the Python package gives a ninja that keeps within a limit."""

import shutil
import tarfile

import pytest
from distributions import (
    ROOT,
    build_sdist,
    build_wheel,
    check_limited_build,
    new_environment,
    pip_install,
    run,
)


def test_install_from_the_wheel(installed, hog, tmp_path):
    check_limited_build([installed / "ninja"], hog, tmp_path / "project")


def test_only_a_static_binary_claims_other_systems(tmp_path):
    machine = run("uname", "-m").strip()
    (tmp_path / "main.cc").write_text("int main() {}")
    for linking, tags in {
        "-pie": f"linux_{machine}",
        "-static": f"manylinux2014_{machine}.manylinux_2_17_{machine}.musllinux_1_1_{machine}",
    }.items():
        run("c++", linking, "main.cc", "-o", "binary", cwd=tmp_path)
        wheel = build_wheel(ROOT, tmp_path / f"wheels{linking}", binary=tmp_path / "binary")
        assert wheel.name.endswith(f"-py3-none-{tags}.whl")


def test_sdist_holds_every_source(wheel, tmp_path):
    stem = wheel.name.partition("-py3")[0]
    with tarfile.open(build_sdist(tmp_path)) as archive:
        names = {name.removeprefix(f"{stem}/") for name in archive.getnames()}
    tracked = run("git", "ls-files", cwd=ROOT).splitlines()
    assert {"PKG-INFO", *(name for name in tracked if not name.startswith("."))} <= names


@pytest.mark.slow
@pytest.mark.parametrize("source", ["sdist", "git"])
def test_install_from_source_needs_no_ninja(source, version, hog, tmp_path):
    requirement = build_sdist(tmp_path) if source == "sdist" else f"git+{ROOT.as_uri()}"
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("as", "c++", "git", "ld", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    scripts = new_environment(tmp_path / "environment")
    pip_install(scripts, "--no-index", requirement, PATH=tools, CXXFLAGS="-O0")
    assert run(scripts / "ninja", "--version").strip() == version
    check_limited_build([scripts / "python", "-m", "ninja"], hog, tmp_path / "project")


@pytest.mark.parametrize(("options", "is_guarded"), [([], True), (["--no-guard"], False)])
def test_the_prefix_guards_other_builds(installed, options, is_guarded):
    prefix = [installed / "python", "-m", "ninja.headroom", *options]
    assert (run(*prefix, "sh", "-c", "cat /proc/$PPID/comm") == "headroom\n") == is_guarded
