"""What a build says about memory while it runs, and at its end."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

NAME = "a_long_name_for_an_object_file_"


def crowded(folder):
    """Three jobs, of which two fit in 250 MiB."""
    return folder.write(
        "".join(
            f"build {NAME}{i}: hog\n  mib = 90\n  hold = 1.2\n  ninja_memory = 100M\n"
            for i in range(3)
        )
    )


def test_a_build_with_memory_to_spare_prints_what_stock_prints(folder, stock):
    ours = folder.hogs(a=40).run()
    folder.run("-t", "clean")
    theirs = subprocess.run([stock], cwd=folder.path, capture_output=True, text=True, check=True)
    assert (ours.stdout, ours.stderr) == (theirs.stdout, theirs.stderr)


def test_a_build_that_was_held_back_ends_with_a_summary(folder):
    done = crowded(folder).run("-j3", "--memory=250M", "-d", "memory", NINJA_STATUS="%m|%M|%h|")
    *statuses, peak, heaviest = done.stdout.splitlines()
    assert re.match(r"\d+ MiB\|2\d\d MiB\|\d\|", statuses[0])
    assert re.fullmatch(
        r"ninja: memory peaked at 1\d\d MiB; the limit is 250 MiB \(--memory\)", peak
    )
    assert f"the heaviest job was {NAME}" in heaviest
    decisions = done.stderr.splitlines()
    assert all(line.startswith("ninja memory: ") for line in decisions)
    assert any(NAME in line and "100 MiB" in line for line in decisions)


def test_quiet_stays_quiet(folder):
    assert crowded(folder).run("-j3", "--memory=250M", "--quiet").stdout == ""


@pytest.mark.parametrize(("columns", "suffix"), [(40, r"M 1 wait\]"), (200, r"MiB, 1 waiting\]")])
def test_a_terminals_status_line_shows_the_wait_and_fits(folder, columns, suffix):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [folder.ninja, "-C", crowded(folder).path, "-j3", "--memory=250M"]
    shown = b""
    with subprocess.Popen(command, stdout=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with contextlib.suppress(OSError):  # A terminal reports its end as an error.
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    lines = re.findall(r"\r([^\r\n]*)\x1b\[K", shown.decode())
    assert any(re.match(r"\[0/3\] .*" + suffix + "$", line) for line in lines), lines
    assert max(map(len, lines)) <= columns


@pytest.mark.slow
def test_a_silent_log_gets_a_heartbeat_unless_quiet_or_a_console_job_runs(folder):
    def start(name, statement, *options):
        path = folder.at(folder.path / name).write(statement).path
        return subprocess.Popen([folder.ninja, *options], cwd=path, stdout=subprocess.PIPE)

    slow = "build slow.o: hog\n  mib = 50\n  hold = 65\n"
    builds = [
        start("log", slow),
        start("quiet", slow, "--quiet"),
        start("console", slow + "  pool = console\n"),
    ]
    log, quiet, console = (build.communicate()[0].decode() for build in builds)
    # The other two hold 50 MiB each, and the builds of tests beside this one may add to that.
    others = r"; other ninjas' jobs hold (\d{3,} MiB|[\d.]+ GiB)"
    assert re.match(rf"ninja: still running slow.o \(1m0\ds, 5\d MiB\){others}\n\[1/1\]", log)
    assert quiet == ""
    assert "still running" not in console
