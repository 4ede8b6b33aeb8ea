import json
import os
import subprocess

import pytest


class Folder:
    """A build folder whose `hog` rule takes `mib` and `hold`."""

    def __init__(self, path, ninja, hog):
        self.path, self.ninja, self.hog = path, ninja, hog

    def at(self, path):
        path.mkdir(parents=True, exist_ok=True)
        return Folder(path, self.ninja, self.hog)

    def write(self, statements):
        rule = f"hold = 0.3\nrule hog\n  command = {self.hog} --size $mib --hold $hold -o $out\n"
        (self.path / "build.ninja").write_bytes(os.fsencode(rule + statements))
        return self

    def hogs(self, **sizes):
        return self.write("".join(f"build {n}: hog\n  mib = {mib}\n" for n, mib in sizes.items()))

    def run(self, *arguments, code=0, wrap=list, **environment):
        done = subprocess.run(
            wrap([self.ninja, *arguments]),
            cwd=self.path,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=600,
            start_new_session=True,  # As in a shell, each command is a build of its own.
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def survey(self, *targets, **options):
        text = self.run("-t", "memory", "--json", *targets, **options).stdout
        return json.loads(text.encode())  # Fails on any byte that was not UTF-8.

    def sizes(self, **options):
        """The known peak of each output, in MiB."""
        return {e["output"]: e["peak_bytes"] / 2**20 for e in self.survey(**options)["edges"]}


@pytest.fixture
def folder(tmp_path, ninja, hog):
    return Folder(tmp_path, ninja, hog)


@pytest.fixture
def headroom(folder):
    """Runs the program under its second name, in `folder`, and gives all that it printed."""
    program = Folder(folder.path, folder.ninja.with_name("headroom"), folder.hog)

    def run(*arguments, **options):
        done = program.run(*arguments, **options)
        return done.stdout + done.stderr

    return run
