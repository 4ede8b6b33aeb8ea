"""Runs a command with its output passed through, keeping the end of it to be read."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
import tty
from collections.abc import Mapping, Sequence

from . import _exit_status

_KEPT_BYTES = 1 << 16
_POLL_SECONDS = 0.2


def _channel(destination: int) -> tuple[int, int]:
    """A terminal where the destination is one, so that colours and progress bars survive."""
    if not os.isatty(destination):
        return os.pipe()
    reader, writer = os.openpty()
    tty.setraw(writer)
    fcntl.ioctl(writer, termios.TIOCSWINSZ, fcntl.ioctl(destination, termios.TIOCGWINSZ, bytes(8)))
    return reader, writer


def run(program: str, arguments: Sequence[str], environment: Mapping[str, str]) -> tuple[int, str]:
    """Returns the command's exit status and the end of its output."""
    out_reader, out_writer = _channel(1)
    # Two streams to one place share a channel, which keeps their lines in order.
    err_reader, err_writer = (out_reader, out_writer) if os.path.sameopenfile(1, 2) else _channel(2)
    streams = {err_reader: sys.stderr.buffer, out_reader: sys.stdout.buffer}
    process = subprocess.Popen(
        [program, *arguments],
        env=environment,
        stdout=out_writer,
        stderr=err_writer,
        close_fds=False,
    )
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the command too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: process.send_signal(received))

    # End of file is no signal: a server that the build started, such as sccache, stays behind.
    kept = b""
    while True:
        running = process.poll() is None
        ready, _, _ = select.select(streams, [], [], _POLL_SECONDS if running else 0)
        if not ready and not running:
            return _exit_status(process), kept.decode(errors="replace")
        for reader in ready:
            chunk = os.read(reader, _KEPT_BYTES)
            kept = (kept + chunk)[-_KEPT_BYTES:]
            with contextlib.suppress(BrokenPipeError):
                streams[reader].write(chunk)
                streams[reader].flush()
