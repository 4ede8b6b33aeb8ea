"""Making and installing the project's distributions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cgroups import Cgroup, why_no_cgroups

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = ROOT / "src/python"  # Builds ninja-headroom, as ROOT builds the stand-in.


def run(*command, cwd=None, status=0, **environment):
    """Returns what the command printed, on both streams."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def new_environment(directory, *requirements):
    """Returns the scripts folder of a new virtual environment."""
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    if requirements:
        pip_install(directory / "bin", *requirements)
    return directory / "bin"


def pip_install(scripts, *arguments, **environment):
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    return run(*pip, "install", *arguments, **environment)


def build_wheel(source, directory, binary=None, **environment):
    settings = [f"--config-settings=binary={binary}"] if binary else []
    pip = [sys.executable, "-m", "pip", "wheel", "--no-index"]
    run(*pip, *settings, source, "-w", directory, **environment)
    (wheel,) = directory.glob("*.whl")
    return wheel


def build_sdist(directory, backend="stand_in"):
    hook = f"import headroom_backend as b; print(b.{backend}.build_sdist({str(directory)!r}))"
    return directory / run(sys.executable, "-B", "-c", hook, cwd=PUBLISHED).strip()


def uv_pip(action, scripts, *arguments, **options):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    return run("uv", "pip", action, "--python", scripts / "python", *arguments, **options)


def check_limited_build(ninja, hog, directory):
    """Builds, at -j64, jobs that together need three times a real memory limit."""
    if reason := why_no_cgroups():
        pytest.skip(reason)
    outputs = [f"{i}.o" for i in range(12)]
    directory.mkdir()
    (directory / "build.ninja").write_text(
        f"rule cc\n command = {hog} --size 100 --rate 400 --hold 0.1 -o $out\n"
        + "".join(f"build {output}: cc\n" for output in outputs)
    )
    with Cgroup(400) as limit:
        assert "memory peaked at" in run(*limit.wrap([*ninja, "-j64"]), cwd=directory)
    assert all((directory / output).exists() for output in outputs)
