"""Reads the tables in cases/, and plays a case with one ninja to get a transcript.

A table is made of these lines. Whatever precedes the first case is played before every case.

    === NAME          begins a case in an empty folder; lines that follow are its build.ninja
    --- PATH          writes the lines that follow to PATH
    $ COMMAND         runs a shell command; `build` stands for `ninja -j1`, `stock` is the oracle
    @ PATH COMMAND    says what the `?` lines below do; at first `@ build.ninja build -v`
    ? TEXT            writes TEXT to that path, and runs that command
    < TEXT            a deliberate difference: only stock's transcript of the step above has TEXT
    > TEXT            likewise, only ours has it
    ## TEXT           a comment

Characters that would be invisible are written as in PICTURES. A file that ends in ∎ has no final
line end. To read a transcript: python3 scenario.py NINJA cases/TOPIC.cases [NAME]
"""

import contextlib
import dataclasses
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import threading
from pathlib import Path
from typing import NamedTuple

from folder_state import Clock, describe_folder

PICTURES = str.maketrans(
    {"⏎": "\n", "␍": "\r", "␉": "\t", "␠": " ", "␀": "\0", "␛": "\x1b", "␦": "\ufeff"}
)
TERMINAL_COLUMNS = 60
STEP_TIME_LIMIT = 120  # Only a hang gets near this.

# `await FILE` lets concurrent commands take turns without depending on how fast they run.
HELPERS = {
    "await": '#!/bin/sh\nuntil [ -e "$1" ]; do sleep 0.01; done\n',
}
SHELL_PRELUDE = 'build() { ninja -j1 "$@"; }\n'


@dataclasses.dataclass
class Step:
    """Files to write, then a command to run."""

    files: dict
    command: str
    only_stock: list = dataclasses.field(default_factory=list)
    only_ours: list = dataclasses.field(default_factory=list)


class Case(NamedTuple):
    name: str
    steps: list


def read_cases(table):
    shared = []
    cases, steps, files, lines = [], shared, {}, []
    trial_path = trial_command = None
    for line in table.read_text(encoding="utf-8").splitlines():
        mark, _, rest = line.partition(" ")
        if mark == "===":
            steps = list(shared)
            cases.append(Case(f"{table.stem}: {rest}", steps))
            lines = []
            files = {"build.ninja": lines}
            trial_path, trial_command = "build.ninja", "build -v"
        elif mark == "---":
            lines = files[rest] = []
        elif mark == "@":
            trial_path, _, trial_command = rest.partition(" ")
        elif mark in ("$", "?"):
            if mark == "?":
                files[trial_path] = [rest]
            contents = {path: file_content(text) for path, text in files.items() if text}
            steps.append(Step(contents, trial_command if mark == "?" else rest))
            files, lines = {}, []
        elif mark in ("<", ">"):
            side = steps[-1].only_stock if mark == "<" else steps[-1].only_ours
            side.append(rest.translate(PICTURES))
        elif mark != "##":
            lines.append(line)
    return cases


def file_content(lines):
    return "".join(line + "\n" for line in lines).translate(PICTURES).replace("∎\n", "").encode()


@contextlib.contextmanager
def running(arguments, **options):
    """Starts a session of its own, and ends it if it hangs."""
    with subprocess.Popen(arguments, start_new_session=True, **options) as process:
        watchdog = threading.Timer(STEP_TIME_LIMIT, os.killpg, (process.pid, signal.SIGKILL))
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()


def run_on_pipes(arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(arguments, **pipes, **options) as process:
        stdout, stderr = process.communicate()
    return process.returncode, {"stdout": stdout, "stderr": stderr}


def run_on_terminal(arguments, keys=b"", **options):
    controller, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, TERMINAL_COLUMNS, 0, 0))
    settings = termios.tcgetattr(terminal)
    settings[1] &= ~termios.OPOST  # Show what was written, with no CR added.
    termios.tcsetattr(terminal, termios.TCSANOW, settings)
    screen = b""
    with running(arguments, stdin=terminal, stdout=terminal, stderr=terminal, **options) as process:
        os.close(terminal)
        os.write(controller, keys)
        # A terminal reports its end as EIO. A read that races with the last write and the close may
        # do so too early, but the next one cannot.
        for _ in range(2):
            with contextlib.suppress(OSError):
                while chunk := os.read(controller, 1 << 16):
                    screen += chunk
    os.close(controller)
    return process.returncode, {"terminal": screen}


def install_programs(folder, programs):
    """Fills a folder for PATH with the helpers, and with `programs` under their given names."""
    folder.mkdir()
    for name, path in programs.items():
        (folder / name).symlink_to(path)
    for name, script in HELPERS.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)


def changes(before, after):
    paths = sorted(before.keys() | after.keys())
    changed = (path for path in paths if before.get(path) != after.get(path))
    return "".join(f"file {path}: {after.get(path, 'removed')}\n" for path in changed)


def play(case, programs, run, environment):
    """Returns, for each step, its command, output, exit status and changes to files."""
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        folder = root / "work"
        folder.mkdir()
        install_programs(root / "bin", programs)
        environment = {
            "PATH": f"{root / 'bin'}:/usr/bin:/bin",
            "TERM": "xterm",
            "XDG_CACHE_HOME": str(root / "cache"),
            **environment,
        }
        clock, state, transcript = Clock(), {}, []
        for step in case.steps:
            for path, content in step.files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
            if step.files:
                state = describe_folder(folder, clock)
                clock.next_step()
            shell = ["/bin/sh", "-c", SHELL_PRELUDE + step.command]
            status, streams = run(shell, cwd=folder, env=environment)
            text = "".join(f"given {path}: {data!r}\n" for path, data in step.files.items())
            text += f"$ {step.command}\n"
            for name, data in streams.items():
                text += f"{name}:\n{data.decode('latin-1')}∎\n" if data else ""
            before, state = state, describe_folder(folder, clock)
            text += f"status {status}\n{changes(before, state)}"
            text = re.sub(r"\b\d{19}\b", lambda number: clock.name(int(number[0])), text)
            text = re.sub(r"\.git\.kitware[\w.-]*", "", text)  # The version of PyPI's Ninja.
            transcript.append(text.replace(str(root), "<root>"))
            clock.next_step()
        return transcript


if __name__ == "__main__":
    program = Path(sys.argv[1]).resolve()
    for chosen in read_cases(Path(sys.argv[2])):
        if all(word in chosen.name for word in sys.argv[3:]):
            print(f"=== {chosen.name}")
            print(*play(chosen, {"ninja": program, "stock": program}, run_on_pipes, {}), sep="")
