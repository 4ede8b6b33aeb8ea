"""Describes a build folder in terms that do not depend on when, or by whom, it was built."""

import bisect
import os
import struct
import time

# What Headroom keeps beside stock Ninja's files; doc/differences.md lists them.
OUR_STATE_FILES = (".ninja_journal", ".ninja_graph", ".ninja_timeline")

CLOCK_REALTIME_COARSE = 5  # The clock that Linux stamps files with.


class Clock:
    """Divides time into steps, so that no two steps can give a file the same timestamp."""

    def __init__(self):
        self._starts = []
        self.next_step()

    def next_step(self):
        """Returns a time after every timestamp so far, and before any to come."""
        now = time.time_ns()
        while time.clock_gettime_ns(CLOCK_REALTIME_COARSE) <= now:
            time.sleep(0.001)
        self._starts.append(now)
        return now

    def name(self, timestamp):
        """The step that `timestamp` falls in, or the number itself if a test chose it."""
        if not self._starts[0] <= timestamp <= time.time_ns():
            return str(timestamp)
        return f"<step {bisect.bisect_left(self._starts, timestamp)}>"


def build_log_lines(data, clock):
    """The log without its durations, and without the memory figures that follow our hashes."""
    lines = []
    for line in data.decode("latin-1").split("\n"):
        fields = line.split("\t")
        if len(fields) >= 5 and fields[2].isdigit():
            line = " ".join([clock.name(int(fields[2])), *fields[3:-1], fields[-1].split(" ")[0]])
        lines.append(line)
    return lines


def deps_log_lines(data, clock):
    """Every record in file order, then whatever could not be read."""
    lines, paths, offset = [repr(data[:16])], [], 16
    while offset + 4 <= len(data):
        (word,) = struct.unpack_from("=I", data, offset)
        size = word & 0x7FFFFFFF
        payload = data[offset + 4 : offset + 4 + size]
        if len(payload) != size or size % 4 or size < 8:
            break
        if word >> 31:
            output, mtime, *inputs = struct.unpack(f"=Iq{size // 4 - 3}I", payload)
            lines.append(f"{output} {clock.name(mtime)}: {inputs}")
        else:
            lines.append(f"{len(paths)} = {payload!r}")
            paths.append(payload)
        offset += 4 + size
    return [*lines, repr(data[offset:])]


def describe_file(entry, clock):
    if entry.is_symlink():
        return f"link to {os.readlink(entry.path)}"
    if not entry.is_file():
        return "special"
    with open(entry.path, "rb") as file:
        data = file.read()
    if entry.name == ".ninja_log":
        return "\n    ".join(build_log_lines(data, clock))
    if entry.name == ".ninja_deps":
        return "\n    ".join(deps_log_lines(data, clock))
    return f"{clock.name(entry.stat().st_mtime_ns)} {data!r}"


def is_bare_deps_log(entry):
    """A header alone means the same as no file, and stock Ninja leaves one when it regenerates."""
    return entry.name == ".ninja_deps" and entry.stat().st_size == 16


def describe_folder(folder, clock, prefix=""):
    """Maps each path to its content and the step that last wrote it: so, what ran when."""
    state = {}
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            state[prefix + entry.name] = "folder"
            state.update(describe_folder(entry.path, clock, f"{prefix}{entry.name}/"))
        elif not entry.name.startswith(OUR_STATE_FILES) and not is_bare_deps_log(entry):
            state[prefix + entry.name] = describe_file(entry, clock)
    return state
