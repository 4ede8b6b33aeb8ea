"""With ninja-headroom among its build requirements, a plain install of a real package fits a limit.

HEADROOM_RELEASE may name a folder that misc/release made, whose wheels are then used.
"""

import json
import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from distributions import ROOT, new_environment, run

from support.cgroups import Cgroup, why_no_cgroups

PACKAGES = Path(__file__).with_name("packages")
CHECK_BITS = "import bits; print(all(bits.count(n) == bin(n).count('1') for n in range(3 << 17)))"
REBUILD_ON_IMPORT = ["-Ceditable.rebuild=true", "-Ceditable.verbose=false", "-Cbuild-dir=b"]
slow = pytest.mark.slow


class Package(NamedTuple):
    name: str
    backend: str
    requires: list
    limit_mib: int  # Enough for the installer and any one compiler, but not for three.
    heavy_file: str


SCIKIT = Package("bits", "scikit_build_core.build", ["scikit-build-core==1.2.1"], 640, "part1")
MESON = Package("bits", "mesonpy", ["meson-python==0.22.1", "meson==1.13.1"], 640, "part1")
TORCH = Package("kernels", "setuptools.build_meta", ["setuptools", "torch==2.16.0"], 1400, "sort")


@pytest.fixture
def install(published, tmp_path):
    """Installs a package that has some more build requirements.

    Returns its environment's scripts folder, and the installer's output.
    """
    if reason := why_no_cgroups():
        pytest.skip(reason)
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    wheels = os.environ.get("HEADROOM_RELEASE") or published.parent

    def install(package, installer, *requires, options=(), status=0):
        source = shutil.copytree(PACKAGES / package.name, tmp_path / "source")
        if package is TORCH:
            if not shutil.which("nvcc"):
                pytest.skip("nvcc is not installed")
            shutil.copytree(ROOT / "misc/gpu", source, dirs_exist_ok=True)
        (source / "pyproject.toml").write_text(
            f'[project]\nname = "{package.name}"\nversion = "1"\n'
            f"[build-system]\nrequires = {[*package.requires, *requires]}\n"
            f'build-backend = "{package.backend}"\n'
        )
        scripts = new_environment(tmp_path / "environment")
        command = ["uv", "pip", "install", "--python", scripts / "python"]
        if installer == "pip":
            run(*command, "pip==26.3.1")
            command = [scripts / "pip", "install"]
        with Cgroup(package.limit_mib) as limit:
            output = run(
                *limit.wrap([*command, "--find-links", wheels, *options, source]),
                status=status,
                cwd=tmp_path,
                TORCH_CUDA_ARCH_LIST="8.0",
            )
            assert status == 0 or limit.oom_kills() > 0, output
        return scripts, output

    return install


def assert_governed(ninja, package):
    (build,) = json.loads(run(ninja.with_name("headroom"), "report", "--json", "1"))["builds"]
    assert (build["program"], build["failed"], build["memory_mattered"]) == ("ninja", 0, True)
    assert any(package.heavy_file in job["output"] for job in build["heaviest"])


@pytest.mark.parametrize(
    ("package", "installer", "others"),
    [
        pytest.param(SCIKIT, "uv", ["ninja"], id="scikit-uv-ninja"),
        pytest.param(MESON, "pip", ["ninja"], id="meson-pip-ninja", marks=slow),
        pytest.param(SCIKIT, "uv", [], id="scikit-uv", marks=slow),
        pytest.param(SCIKIT, "pip", [], id="scikit-pip", marks=slow),
        pytest.param(SCIKIT, "pip", ["ninja"], id="scikit-pip-ninja", marks=slow),
        pytest.param(MESON, "pip", [], id="meson-pip", marks=slow),
        pytest.param(MESON, "uv", [], id="meson-uv", marks=slow),
        pytest.param(MESON, "uv", ["ninja"], id="meson-uv-ninja", marks=slow),
    ],
)
def test_cmake_and_meson_packages_fit(install, ninja, package, installer, others):
    scripts, _ = install(package, installer, "ninja-headroom", *others)
    assert run(scripts / "python", "-c", CHECK_BITS) == "True\n"
    assert_governed(ninja, package)


@slow
@pytest.mark.parametrize(
    ("package", "installer", "settings"),
    # CMake remembers uv's temporary Python too, so that pair cannot rebuild with any ninja.
    [(SCIKIT, "pip", REBUILD_ON_IMPORT), (MESON, "pip", []), (MESON, "uv", [])],
    ids=["scikit-pip", "meson-pip", "meson-uv"],
)
def test_an_editable_install_rebuilds_after_its_build_environment_is_gone(
    install, ninja, package, settings, installer, tmp_path
):
    scripts, _ = install(package, installer, "ninja-headroom", options=[*settings, "--editable"])
    assert_governed(ninja, package)
    assert run(scripts / "python", "-c", CHECK_BITS) == "True\n"
    time.sleep(1)  # CMake installs nothing over a file whose time is within a second of it.
    module = tmp_path / "source/module.cpp"
    module.write_text(module.read_text().replace('{"count"', '{"renamed"'))
    assert run(scripts / "python", "-c", "import bits; print(bits.renamed(7))") == "3\n"


@slow
@pytest.mark.parametrize(
    ("installer", "others"), [("pip", ["ninja"]), ("uv", [])], ids=["pip", "uv"]
)
def test_torch_package_with_cuda_fits(install, ninja, installer, others):
    scripts, _ = install(TORCH, installer, "ninja-headroom", *others)
    (library,) = scripts.parent.glob("lib/*/site-packages/kernels.so")
    assert ".nv_fatbin" in run("readelf", "--sections", "--wide", library)
    assert_governed(ninja, TORCH)


@slow
@pytest.mark.parametrize("package", [SCIKIT, MESON, TORCH], ids=["scikit", "meson", "torch"])
def test_without_the_requirement_the_kernel_kills_the_build(install, package):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("on one core, stock Ninja runs too few compilers")
    _, output = install(package, "pip", "ninja", status=1)
    assert "Killed" in output and "ninja: build stopped" in output
