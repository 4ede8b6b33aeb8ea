"""Under the prefix, each installer builds within a limit, and locks and installs as ever."""

import hashlib
import shutil
import sys
import tarfile

import pytest
from distributions import new_environment, run

from support.cgroups import Cgroup, why_no_cgroups

LIMIT_MIB = 600
NINJA = "ninja==1.13.2"  # From the index. Both the project and the package's build require it.

HEAVY_BACKEND = """
import os, subprocess, zipfile

def build_wheel(directory, config_settings=None, metadata_directory=None):
    with open("build.ninja", "w") as manifest:
        print("rule cc\\n command = $$HOG --size $mib --rate 400 --hold 0.3 -o $out", file=manifest)
        for name, mib in [(f"light{i}.o", 90) for i in range(10)] + [("heaviest.o", 160)]:
            print(f"build {name}: cc\\n mib = {mib * int(os.environ['SCALE'])}", file=manifest)
    subprocess.run(["ninja", "-j64"], check=True)
    with zipfile.ZipFile(f"{directory}/heavy-1-py3-none-any.whl", "w") as wheel:
        info = "heavy-1.dist-info"
        wheel.write("PKG-INFO", f"{info}/METADATA")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        )
        wheel.writestr(f"{info}/RECORD", f"{info}/METADATA,,\\n{info}/WHEEL,,\\n{info}/RECORD,,\\n")
    return "heavy-1-py3-none-any.whl"
"""

PIP = "python -m pip install --quiet"
# For each: what it needs installed, what is done beforehand, and the command that builds.
INSTALLERS = {
    "pip": (["pip==26.3.1"], "", f"{PIP} -r plain.txt"),
    "pip-hashes": (["pip==26.3.1"], "", f"{PIP} --require-hashes -r hashes.txt"),
    "uv-no-lock": ([], "", "uv sync"),
    "uv-lock": ([], "uv lock", "uv sync"),
    "uv-locked": ([], "uv lock", "uv sync --locked"),
    "poetry": (["poetry==2.5.3"], "", "poetry install --no-root"),
    "pdm": (["pdm==2.29.4", "hishel==1.4.0"], "", "pdm install --no-self"),
}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    source = tmp_path_factory.mktemp("heavy") / "heavy-1"
    source.mkdir()
    (source / "backend.py").write_text(HEAVY_BACKEND)
    (source / "PKG-INFO").write_text("Metadata-Version: 2.2\nName: heavy\nVersion: 1\n")
    (source / "pyproject.toml").write_text(
        '[project]\nname = "heavy"\nversion = "1"\n'
        '[build-system]\nrequires = ["ninja"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    with tarfile.open(source.with_name("heavy-1.tar.gz"), "w:gz") as archive:
        archive.add(source, source.name)
    return source.with_name("heavy-1.tar.gz")


@pytest.fixture(scope="module")
def requirements(sdist, tmp_path_factory):
    """Each requirement, and its hash."""
    folder = tmp_path_factory.mktemp("download")
    run(sys.executable, "-m", "pip", "download", "--dest", folder, NINJA.replace("==", "==="))
    files = {NINJA: next(folder.iterdir()), f"heavy @ {sdist.as_uri()}": sdist}
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}


def write_project(folder, requirements):
    folder.mkdir()
    (folder / "plain.txt").write_text("\n".join(requirements))
    (folder / "hashes.txt").write_text(
        "\n".join(f"{name} --hash=sha256:{digest}" for name, digest in requirements.items())
    )
    (folder / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'
        f"dependencies = {list(requirements)}\n"
    )


@pytest.mark.parametrize("name", INSTALLERS)
def test_it_builds_in_a_limit_and_changes_no_lock_or_version(
    name, installed, requirements, hog, tmp_path
):
    if why_no_cgroups() or not shutil.which("uv"):
        pytest.skip(why_no_cgroups() or "uv is not installed")
    needs, beforehand, command = INSTALLERS[name]
    program, *arguments = command.split()
    project = tmp_path / "project"
    python = project / ".venv/bin/python"
    if program in ("poetry", "pdm"):
        program = new_environment(tmp_path / "tool") / program
        run("uv", "pip", "install", "--python", program.with_name("python"), *needs)

    def install(*prefix, scale):
        """Starts afresh at the same path. Returns the output, the locks and the versions."""
        shutil.rmtree(project, ignore_errors=True)
        write_project(project, requirements)
        new_environment(project / ".venv")
        if program == "python":
            run("uv", "pip", "install", "--python", python, *needs)
        settings = {"HOG": hog, "SCALE": scale, "XDG_CACHE_HOME": tmp_path / f"cache{scale}"}
        settings |= {"VIRTUAL_ENV": project / ".venv", "PDM_CHECK_UPDATE": "false"}
        settings |= {"XDG_STATE_HOME": tmp_path / "state"}
        if beforehand:
            run(*beforehand.split(), cwd=project, **settings)
        tool = python if program == "python" else program
        output = run(*prefix, tool, *arguments, cwd=project, **settings)
        locks = {lock.name: lock.read_text() for lock in project.glob("*.lock")}
        return output, locks, run("uv", "pip", "freeze", "--quiet", "--python", python)

    _, *without = install(scale=0)
    with Cgroup(LIMIT_MIB) as limit:
        output, *under = install(
            *limit.wrap([installed / "python", "-m", "ninja.headroom"]), scale=1
        )
        assert limit.oom_kills() == 0, output
    assert under == without
    locks, versions = under
    assert len(locks) == (program != "python")
    assert f"{NINJA}\n" in versions
    assert "heavy" in versions

    assert "headroom: the heaviest job was heaviest.o" in output
    report = run(installed / "headroom", "report", XDG_CACHE_HOME=tmp_path / "cache1")
    assert "heaviest.o" in report.partition("output\n")[2].splitlines()[0]
