"""What misc/release makes, and that each way to install it works in a fresh Debian.

HEADROOM_RELEASE may name a folder that it has already made.
"""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from distributions import ROOT, check_limited_build, run

from support.cgroups import Cgroup, why_no_cgroups

APT = "apt-get -qq update && apt-get -qq install --no-install-recommends g++"
VENV = "python3-venv && python3 -m venv /venv && /venv/bin/pip install --no-index"
# For each way: the command that installs, and the one that then builds.
WAYS = {
    # Meson depends on Debian's Ninja, which the .deb must replace without removing Meson.
    "deb": (
        f"{APT} meson && {APT} /release/*_$(dpkg --print-architecture).deb && meson -v",
        "ninja",
    ),
    "wheel": (
        f"{APT} {VENV} --find-links /release ninja-headroom",
        "/venv/bin/python -c 'import ninja_headroom, os, sys; ninja_headroom.enable();"
        ' os.execvp("ninja", sys.argv)\'',
    ),
    "git": (f"{APT} git {VENV} git+file:///headroom", "/venv/bin/ninja"),
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if made := os.environ.get("HEADROOM_RELEASE"):
        return Path(made).absolute()
    folder = tmp_path_factory.mktemp("release")
    run(ROOT / "misc/release", folder)
    return folder


def test_a_folder_that_holds_something_is_refused(tmp_path):
    (tmp_path / "old.whl").touch()
    assert "is not an empty folder" in run(ROOT / "misc/release", tmp_path, status=2)


@pytest.mark.slow
def test_every_file_is_there_with_its_checksum(release, version):
    checked = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=release)
    names = set(re.findall(r"(.*): OK", checked))
    assert names == set(os.listdir(release)) - {"SHA256SUMS"}
    number = version.partition("-")[2]
    expected = {f"ninja_headroom-{number}{end}" for end in (".tar.gz", "-py3-none-any.whl")}
    for machine, debian in {"x86_64": "amd64", "aarch64": "arm64"}.items():
        tags = f"manylinux2014_{machine}.manylinux_2_17_{machine}.musllinux_1_1_{machine}"
        expected |= {
            f"ninja_headroom-{number}-py3-none-{tags}.whl",
            f"headroom-{number}-linux-{machine}.tar.gz",
            f"ninja-headroom_{number}_{debian}.deb",
        }
    assert names == expected


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_archive_builds_in_a_limit(release, machine, hog, tmp_path):
    emulator = [] if machine == os.uname().machine else [f"qemu-{machine}"]
    if emulator and not shutil.which(emulator[0]):
        pytest.skip("qemu-user is not installed")
    with tarfile.open(next(release.glob(f"headroom-*-{machine}.tar.gz"))) as archive:
        archive.extractall(tmp_path)
    check_limited_build([*emulator, next(tmp_path.glob("*/bin/ninja"))], hog, tmp_path / "project")


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_install_in_a_fresh_root(release, way, tmp_path):
    if os.geteuid() != 0 or why_no_cgroups():
        pytest.skip(why_no_cgroups() or "a fresh root takes root")
    install, build = WAYS[way]
    root = tmp_path / "root"
    enter = [ROOT / "misc/fresh-root", root, "sh", "-c"]
    run(*enter, "true")
    shutil.copytree(release, root / "release")
    run(*enter, install)

    project = shutil.copytree(Path(__file__).with_name("packages") / "bits", root / "project")
    outputs = [f"{i}.o" for i in range(8)]  # Of 300 MiB each.
    (project / "build.ninja").write_text(
        "rule cxx\n command = g++ -c $in -o $out\n"
        + "".join(f"build {output}: cxx part0.cpp\n" for output in outputs)
    )
    with Cgroup(700) as limit:
        assert "memory peaked at" in run(*limit.wrap([*enter, f"{build} -C /project -j64"]))
    assert all((project / output).exists() for output in outputs)
