"""Manifests that crash stock Ninja get a quick error, or simply build, within 2 GiB."""

import resource
import subprocess

import pytest

from support.projects import SANITIZED

DEPTH = 200_000


def run_capped(ninja, folder, manifest, *arguments):
    def cap():
        if not SANITIZED:  # Sanitizers reserve terabytes of addresses.
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    (folder / "build.ninja").write_text(manifest)
    command = [ninja, *arguments]
    return subprocess.run(command, cwd=folder, preexec_fn=cap, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("manifest", "error"),
    [
        pytest.param("include build.ninja\n", "1: files are nested more than 100", id="itself"),
        pytest.param("x = a\n" + "x = $x$x\n" * 40, "28: value expands to more", id="doubling"),
        pytest.param(
            "x = a\n" + "x = $x$x\n" * 25 + "".join(f"y = {i}$x\n" for i in range(100)),
            "56: manifest expands to more than 1024 MiB",
            id="copies",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_runaway_manifest_is_refused(ninja, tmp_path, manifest, error):
    result = run_capped(ninja, tmp_path, manifest)
    assert result.returncode == 1
    assert result.stderr.startswith(f"ninja: error: build.ninja:{error}")


def chain(every):
    """Each link needs the last; one in `every` is a command, and the rest are phony."""
    links = (f"build n{i}: {'phony' if i % every else 'r'} n{i - 1}\n" for i in range(1, DEPTH + 1))
    return "rule r\n  command = : >$out\nbuild n0: r\n" + "".join(links)


@pytest.mark.parametrize("every", [20_000, pytest.param(1, marks=pytest.mark.slow)])
def test_a_very_deep_chain_builds(ninja, tmp_path, every):
    commands = DEPTH // every + 1
    assert f"[{commands}/{commands}]" in run_capped(ninja, tmp_path, chain(every)).stdout
    assert run_capped(ninja, tmp_path, chain(every)).stdout == "ninja: no work to do.\n"


def test_a_very_long_cycle_is_reported(ninja, tmp_path):
    manifest = chain(1).replace("build n0: r", f"build n0: r n{DEPTH}")
    result = run_capped(ninja, tmp_path, manifest, "n0")
    assert result.stderr.startswith(f"ninja: error: dependency cycle: n0 -> n{DEPTH} -> ")
