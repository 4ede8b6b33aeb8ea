"""The ninja-headroom distribution: what it installs, and what `enable()` and `jobs()` do."""

import email
import os
import re
import tarfile
import zipfile

import pytest
from distributions import (
    PUBLISHED,
    ROOT,
    build_sdist,
    build_wheel,
    new_environment,
    pip_install,
    run,
    uv_pip,
)
from packaging.requirements import Requirement

# Prints what enable() returns, and the version of the ninja that a child then finds.
ENABLE = """
import subprocess, ninja_headroom
print(ninja_headroom.enable(), flush=True)
subprocess.run(["ninja", "--version"])
"""


@pytest.fixture(scope="module")
def both(published, stock_wheel, tmp_path_factory):
    """The scripts folder of an environment, not activated, that also has PyPI's ninja."""
    scripts = new_environment(tmp_path_factory.mktemp("both"))
    uv_pip("install", scripts, published, stock_wheel, "setuptools")
    return scripts


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """The wheel for systems that Headroom does not run on."""
    return build_wheel(PUBLISHED, tmp_path_factory.mktemp("elsewhere"), binary="none")


@pytest.fixture
def stock_version(stock, monkeypatch):
    """Puts stock Ninja first on PATH."""
    monkeypatch.setenv("PATH", f"{stock.parent}:{os.environ['PATH']}")
    return run(stock, "--version").strip()


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {re.sub(r".*\.data/", "", name) for name in archive.namelist()}


def metadata_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        return archive.read(name).decode()


def test_it_shares_no_file_with_pypis_ninja_and_no_module_with_ours(published, stock_wheel, wheel):
    assert not names_in(published) & names_in(stock_wheel)
    pages = {f"data/share/man/man1/{name}.1" for name in ("headroom", "ninja")}
    assert names_in(published) & names_in(wheel) == {"scripts/headroom", *pages}


def test_each_wheel_installs_the_man_pages_beside_its_scripts(both, installed):
    for scripts in (both, installed):
        for name in ("headroom.1", "ninja.1"):
            page = scripts.parent / "share/man/man1" / name
            assert page.read_text() == (ROOT / "doc" / name).read_text()


@pytest.mark.parametrize("removed", ["ninja", "ninja-headroom"])
@pytest.mark.parametrize("order", [1, -1], ids=["first", "second"])
def test_either_outlives_the_other(published, stock_wheel, version, order, removed, tmp_path):
    scripts = new_environment(tmp_path)
    for wheel in [published, stock_wheel][::order]:
        uv_pip("install", scripts, wheel)
    uv_pip("uninstall", scripts, removed)
    if removed == "ninja":
        assert run(scripts / "python", "-c", ENABLE).split() == ["True", version]
        assert "Limit" in run(scripts / "headroom", "doctor")
    else:
        assert "kitware" in run(scripts / "python", "-m", "ninja", "--version")
        assert not list(tmp_path.rglob("*headroom*"))


def test_enable_needs_no_activation_and_displaces_nothing_else(both, version, stock_version):
    script = f"{ENABLE}\nninja_headroom.enable(); import os; print(os.environ['PATH'])"
    enabled, found, path = run(both / "python", "-c", script).splitlines()
    assert (enabled, found) == ("True", version)
    first, *rest = path.split(":")
    assert sorted(os.listdir(first)) == ["headroom", "ninja", "ninja-build"]
    assert rest == list(dict.fromkeys(os.environ["PATH"].split(":")))


def test_enable_wins_over_a_ninja_in_cmakes_prefixes(both, stock, version, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
        "execute_process(COMMAND ${CMAKE_MAKE_PROGRAM} --version)\n"
    )
    script = f"{ENABLE}\nsubprocess.run(['cmake', '-GNinja', '.', '--log-level=ERROR'])"
    output = run(both / "python", "-c", script, cwd=tmp_path, CMAKE_PREFIX_PATH=stock.parents[1])
    assert output.split()[:3] == ["True", version, version]


def test_only_a_build_backend_enables_it_unasked(both, version, stock_version):
    for module, expected in {"setuptools": stock_version, "setuptools.build_meta": version}.items():
        script = f"import os, {module}; os.system('ninja --version')"
        assert run(both / "python", "-c", script).strip() == expected


def test_an_isolated_build_that_does_not_require_it_is_left_alone(both, stock_version, tmp_path):
    (tmp_path / "backend.py").write_text(
        "import importlib.util, os\nimportlib.util.find_spec('mesonpy')\n"
        "os.system('ninja --version')\nraise SystemExit(1)\n"
    )
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    assert stock_version in pip_install(both, "--no-index", tmp_path, status=1)


def test_it_can_be_turned_off(both, stock_version):
    script = f"import setuptools.build_meta\n{ENABLE}\nprint(ninja_headroom.jobs())"
    output = run(both / "python", "-c", script, NINJA_HEADROOM="off")
    assert output.split() == ["False", stock_version, "None"]
    output = run(both / "python", "-c", ENABLE, status=1, NINJA_HEADROOM="maybe")
    assert "NINJA_HEADROOM must be 'on' or 'off', not 'maybe'" in output


def test_jobs_are_offered_only_while_memory_is_watched(both):
    script = "import ninja_headroom as h; print(h.jobs()); h.enable(); print(h.jobs())"
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), both / "python"]
    assert run(*one_core, "-c", script).split() == ["None", "2"]
    assert run(*one_core, "-c", script, NINJA_MEMORY="OFF").split() == ["None", "None"]


def test_it_has_the_prefix_too(both, version, stock_version):
    script = "cat /proc/$PPID/comm; ninja --version"
    output = run(both / "python", "-m", "ninja_headroom", "sh", "-c", script)
    assert output.split() == ["headroom", version]


def test_on_other_systems_it_does_nothing(elsewhere, stock_version, tmp_path):
    assert elsewhere.name.endswith("-py3-none-any.whl")
    assert {re.split("[/-]", name)[0] for name in names_in(elsewhere)} == {"ninja_headroom"}
    scripts = new_environment(tmp_path)
    uv_pip("install", scripts, elsewhere)
    script = f"{ENABLE}\nprint(ninja_headroom.jobs(), repr(ninja_headroom.BIN_DIR))"
    assert run(scripts / "python", "-c", script).split() == ["False", stock_version, "None", "''"]
    output = run(scripts / "python", "-m", "ninja_headroom", "true", status=1)
    assert "not installed for this system" in output


def test_stock_ninja_is_required_wherever_no_wheel_has_a_binary(published, elsewhere):
    assert metadata_of(published) == metadata_of(elsewhere)
    (line,) = email.message_from_string(metadata_of(elsewhere)).get_all("Requires-Dist")
    requirement = Requirement(line)
    assert requirement.name == "ninja"
    for system in ("linux x86_64", "linux aarch64", "linux s390x", "darwin x86_64", "win32 AMD64"):
        values = dict(zip(("sys_platform", "platform_machine"), system.split()))
        has_binary = system in ("linux x86_64", "linux aarch64")
        assert requirement.marker.evaluate(values) != has_binary


def test_the_sdist_builds_the_same_wheel(published, ninja, tmp_path):
    sdist = build_sdist(tmp_path, "published")
    with tarfile.open(sdist) as archive:
        info = archive.extractfile(f"{sdist.name.removesuffix('.tar.gz')}/PKG-INFO").read()
    assert info.decode() == metadata_of(published)
    rebuilt = build_wheel(sdist, tmp_path / "wheels", binary=ninja)
    assert (rebuilt.name, rebuilt.read_bytes()) == (published.name, published.read_bytes())


@pytest.mark.parametrize(
    ("binary", "complaint"),
    [("/no/such/file", "No such file"), (__file__, "not a Linux executable")],
    ids=["missing", "text"],
)
def test_a_binary_that_cannot_be_packed_is_refused(both, binary, complaint, tmp_path):
    hook = f"import headroom_backend as b; b.published.build_wheel('.', {{'binary': {binary!r}}})"
    output = run(both / "python", "-B", "-c", hook, cwd=tmp_path, status=1, PYTHONPATH=PUBLISHED)
    assert output.startswith("cannot make ninja_headroom-") and complaint in output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_torch_compiles_with_it_at_run_time(published, stock_version, tmp_path):
    scripts = new_environment(tmp_path)
    uv_pip("install", scripts, published, "torch==2.16.0", "setuptools", "numpy")
    script = """
import ninja_headroom
from torch.utils.cpp_extension import load_inline
ninja_headroom.enable()
source = '''#include <pybind11/pybind11.h>
PYBIND11_MODULE(sum, m) { m.def("add", [](int a, int b) { return a + b; }); }'''
print(load_inline("sum", source, no_implicit_headers=True).add(40, 2))
"""
    assert run(scripts / "python", "-c", script).splitlines()[-1] == "42"
    assert "main.o" in run(scripts / "headroom", "report")
