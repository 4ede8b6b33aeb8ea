"""A build folder that make drives, under `headroom run`."""

import contextlib
import re
from pathlib import Path

from support.projects import hog_command, process_state


def decided(outcome, verb):
    return re.findall(rf"(?m)^headroom memory: {verb} ([^\s:]+)", outcome.log)


def seen_by_user(outcome):
    return re.sub(r"(?m)^headroom memory: .*\n", "", outcome.text)


def processes_in(folder):
    """The name and state of each process that works there, by pid."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink() == folder and (state := process_state(entry.name)):
                found[int(entry.name)] = (entry / "comm").read_text().strip(), state
    return found


class Guarded:
    def __init__(self, project, headroom):
        self.project = project
        self.headroom = headroom
        self.limit = project.limit
        self.attempts = project.attempts
        self.rules = {}
        (project / "source.cc").touch()

    def __truediv__(self, name):
        return self.project / name

    def jobs(self, count, before="", **options):
        for i in range(count):
            self.rules[f"job{i}.o"] = before + hog_command(f"job{i}.o", **options)
        return self

    def write(self):
        if not self.rules:
            return
        text = f"all: {' '.join(self.rules)}\n"
        for output, command in self.rules.items():
            text += f"{output}:\n\t@{command.replace('$', '$$')}\n"
        (self / "Makefile").write_text(text)

    def start(self, *command, options=("--explain",), env=None, under=()):
        self.write()
        command = command or ("make", "-j64")
        return self.project.spawn([*under, self.headroom, "run", *options, "--", *command], env)

    def run(self, *command, **options):
        return self.start(*command, **options).finish()

    def build(self, *command, **options):
        """Runs a build that must succeed without the kernel killing anything."""
        before = self.limit.oom_kills() if self.limit else 0
        outcome = self.run(*command, **options)
        assert outcome.status == 0, outcome
        assert not self.limit or self.limit.oom_kills() == before, outcome
        self.assert_built()
        return outcome

    def assert_built(self):
        for output in self.rules:
            assert (self / output).read_text() == "complete\n"

    def assert_killed_unguarded(self):
        self.write()
        outcome = self.project.spawn(["make", "-j64"]).finish()
        assert outcome.status != 0, outcome
        assert self.limit.oom_kills() > 0
        self.clean()

    def clean(self):
        for name in [*self.rules, "runs.log"]:
            (self / name).unlink(missing_ok=True)

    def processes(self):
        return processes_in(self.project.directory)

    def is_holding_one(self):
        return any(name == "g++" and state in "Tt" for name, state in self.processes().values())
