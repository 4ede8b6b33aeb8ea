"""Small builds of synthetic jobs, and what became of them."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 120  # Seconds after which a wait counts as a hang, however busy the machine is.
SANITIZED = "HEADROOM_SANITIZED" in os.environ  # Then ninja itself holds 20 MiB or more.
UNDERSTATED = {"ninja_memory": "2M"}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def process_state(pid):
    """As ps shows it; None for a process that has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return None if state in "ZX" else state
    return None


def write_uncached(path, mib):
    """Makes a file to stand for a compiler's code. Its first reader is charged for the cache."""
    with path.open("wb") as file:
        file.write(b"\x90" * (mib << 20))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def hog_command(output, tool="g++", **options):
    """Runs support/hog.cc under the name `tool`; see there for the options."""
    flags = [f"--{k}" if v is True else f"--{k} {v}" for k, v in options.items() if v is not False]
    source = "-c source.cc " if tool == "g++" else ""
    return f"tools/{tool} {source}-o {output} --log runs.log {' '.join(flags)}"


class Manifest:
    def __init__(self):
        self.text = "rule run\n  command = $line\n  description = RUN $out\n"
        self.outputs = []

    def edge(self, output, command, inputs="", **variables):
        self.outputs.append(output)
        self.text += f"build {output}: run {inputs}\n  line = {command.replace('$', '$$')}\n"
        self.text += "".join(f"  {name} = {value}\n" for name, value in variables.items())

    def jobs(self, count, understated=False, **options):
        """With `understated`, they claim to be tiny, so that nothing holds them back at first."""
        for i in range(count):
            variables = UNDERSTATED if understated else {}
            self.edge(f"job{i}.o", hog_command(f"job{i}.o", **options), **variables)
        return self


@dataclass
class Attempt:
    """One run of a hog, on the monotonic clock."""

    output: str
    pid: int
    start: float
    grown: float = math.inf
    end: float = math.inf  # Stays so if it was killed outright.

    def overlaps(self, other):
        return self is not other and self.start < other.end and other.start < self.end


def most_at_once(attempts):
    return max(sum(b.start <= a.start < b.end for b in attempts) for a in attempts)


@dataclass
class Outcome:
    status: int | None  # None if it had to be stopped.
    log: str  # Both streams, with the decisions of `-d memory`.

    def __repr__(self):
        return f"status {self.status}\n{self.log}"

    @property
    def text(self):
        """What a user would have seen."""
        return re.sub(r"(?m)^ninja memory: .*\n", "", self.log)

    def decided(self, verb):
        return re.findall(rf"(?m)^ninja memory: {verb} ([^\s:]+)", self.log)

    def reruns(self, output):
        return re.findall(rf"(?m)^ninja: {re.escape(output)} .*again.*", self.log)

    def assert_succeeded(self):
        assert self.status == 0, self
        assert "FAILED:" not in self.log, self
        assert "build stopped" not in self.log, self


def as_in_a_terminal():
    os.setpgrp()
    for ignored in (signal.SIGINT, signal.SIGHUP):  # In a script's background, and under nohup.
        signal.signal(ignored, signal.SIG_DFL)


class Build:
    """A ninja that is running."""

    def __init__(self, command, directory, env):
        self._log = directory / "ninja.out"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=directory,
                env={**os.environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=as_in_a_terminal,
            )

    def so_far(self):
        return Outcome(self.process.poll(), self._log.read_text(errors="replace"))

    def finish(self, patience=PATIENCE):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        outcome = self.so_far()
        self.stop()
        return outcome

    def stop(self):
        for sent in (signal.SIGTERM, signal.SIGCONT):
            self.process.send_signal(sent)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.process.kill()
        self.process.wait()


class Project(Manifest):
    """A build folder. `limit` is the cgroup that its builds run in, if any."""

    def __init__(self, directory, ninja, hog):
        super().__init__()
        self.directory = directory
        self.ninja = ninja
        self.limit = None
        self.builds = []
        (directory / "tools").mkdir(parents=True)
        for name in ("g++", "hog"):
            (directory / "tools" / name).symlink_to(hog)

    def __truediv__(self, name):
        return self.directory / name

    def write(self):
        (self / "build.ninja").write_text(self.text)

    def spawn(self, command, env=None):
        command = self.limit.wrap(command) if self.limit else command
        self.builds.append(Build(command, self.directory, env or {}))
        return self.builds[-1]

    def start(self, *arguments, env=None, under=()):
        self.write()
        return self.spawn([*under, self.ninja, "-j64", "-d", "memory", *arguments], env)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def build(self, *arguments, **options):
        """Runs a build that must succeed."""
        outcome = self.run(*arguments, **options)
        outcome.assert_succeeded()
        for output in self.outputs:
            assert (self / output).exists(), outcome
        return outcome

    def build_unharmed(self, *arguments, **options):
        """Runs a build that must succeed without the kernel killing anything."""
        before = self.limit.oom_kills()
        outcome = self.build(*arguments, **options)
        assert self.limit.oom_kills() == before, outcome
        return outcome

    def start_stock(self, stock, *arguments, env=None, under=()):
        self.write()
        return self.spawn([*under, stock, "-j64", *arguments], env)

    def finish_unless_thrashing(self, build):
        def faults():
            return self.limit.stat()["pgmajfault"] if self.limit else 0

        hopeless = faults() + 8000
        wait_for(
            lambda: build.process.poll() is not None or faults() > hopeless, "an end or a stall"
        )
        return build.finish(patience=0)

    def run_stock(self, stock, *arguments, **options):
        """Runs stock Ninja, and then puts the folder back as it was."""
        self.write()
        before = set(self.directory.iterdir())
        outcome = self.finish_unless_thrashing(self.start_stock(stock, *arguments, **options))
        if self.limit:
            wait_for(lambda: self.limit.kill_all() or not self.limit.pids(), "its jobs to end")
        for path in set(self.directory.iterdir()) - before:
            subprocess.run(["rm", "-r", path], check=True)
        return outcome

    def assert_stock_fails(self, stock, *arguments, saying=None, **options):
        """It must fail `saying` that, or else for memory: by a kernel kill, or by thrashing."""
        kills = 0 if saying else self.limit.oom_kills()
        outcome = self.run_stock(stock, *arguments, **options)
        assert outcome.status != 0, outcome
        if saying:
            assert saying in outcome.log, outcome
        else:
            assert outcome.status is None or self.limit.oom_kills() > kills, outcome
        return outcome

    def clean(self):
        for name in [*self.outputs, "runs.log"]:
            (self / name).unlink(missing_ok=True)

    def attempts(self, output=None):
        attempts = []
        log = self / "runs.log"
        for line in log.read_text().splitlines() if log.exists() else []:
            event, name, pid, moment = line.split()
            if event == "start":
                attempts.append(Attempt(name, int(pid), float(moment)))
            else:
                attempt = next(a for a in reversed(attempts) if a.pid == int(pid))
                setattr(attempt, "grown" if event == "grown" else "end", float(moment))
        return [a for a in attempts if output in (None, a.output)]
