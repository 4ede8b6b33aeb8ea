"""A build folder to run ninja in, and ways to watch what it starts."""

import os
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE = 60  # Seconds. Only a test that is failing waits this long.


class Folder:
    """Its manifests have a rule `run`, which runs `$cmd` and is described by its outputs."""

    def __init__(self, ninja, path):
        self.ninja = ninja
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def manifest(self, text):
        (self / "build.ninja").write_text(
            f"ninja = {self.ninja}\nrule run\n  command = $cmd\n  description = $out\n{text}"
        )

    def start(self, *arguments, before=(), env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.Popen(
            [*before, self.ninja, *arguments],
            cwd=self.path,
            env={**os.environ, **(env or {})},
            text=True,
            **{**streams, "stderr": subprocess.STDOUT, **options},
        )

    def run(self, *arguments, **options):
        """The exit status, and all that was printed."""
        return finish(self.start(*arguments, **options))

    def build(self, *arguments, **options):
        status, output = self.run(*arguments, **options)
        assert status == 0, output
        return output

    def has_no_work(self, *targets):
        return self.build(*targets) == "ninja: no work to do.\n"

    def read_when_written(self, name):
        wait_until(lambda: (self / name).exists() and (self / name).read_text().endswith("\n"))
        return (self / name).read_text()


def finish(process):
    try:
        output, _ = process.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    return process.returncode, output


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.005)


def process_state(pid):
    """The letter that ps shows, or None once the process has ended."""
    try:
        state = Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def let_the_clock_tick():
    """Timestamps move in steps of up to 10 ms, and a file as old as its output is not newer."""
    time.sleep(0.02)


def namespaces(*kinds):
    """The words that run a command in new namespaces. Skips the test where that is not allowed."""
    words = ["unshare", "--map-root-user", *kinds]
    tried = subprocess.run([*words, "true"], capture_output=True, text=True, check=False)
    if tried.returncode != 0:
        pytest.skip(f"needs namespaces: {tried.stderr.strip()}")
    return words
