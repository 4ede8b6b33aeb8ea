"""When the machine lets a build down, ninja says so or carries on, and its logs stay whole."""

import os
import re
import signal
import subprocess

import pytest
from trust_folder import PATIENCE, finish, namespaces, process_state

from support.projects import SANITIZED

LOG_LINE = re.compile(r"\d+\t\d+\t\d+\t[^\t]+\t[0-9a-f]+( [^\t]*)?\n")


def assert_log_is_whole(text):
    header, *lines = text.splitlines(keepends=True)
    assert header == "# ninja log v7\n"
    assert [line for line in lines if not LOG_LINE.fullmatch(line)] == []


def touching(count, name="out{}", extra=""):
    names = [name.format(i) for i in range(count)]
    return "".join(f"build {out}: run\n  cmd = {extra}touch {out}\n" for out in names)


def in_shell(setup):
    return ["sh", "-c", f'{setup}; exec "$@"', "sh"]


def on_small_disk(folder, script):
    """Runs `script` in a file system of 256 KiB that holds the manifest. Results go to `..`."""
    (folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=256k tmpfs disk || exit 77; cp build.ninja disk; cd disk"
    done = subprocess.run(
        [*namespaces("--mount"), "sh", "-c", f"{mount}; {script}"],
        cwd=folder.path,
        env={**os.environ, "NINJA": str(folder.ninja)},
        timeout=PATIENCE,
        check=False,
    )
    if done.returncode == 77:
        pytest.skip("cannot mount a tmpfs")
    return lambda name: (folder / name).read_text()


def test_a_disk_that_fills_up_during_the_build(folder):
    fill = "build fill: run\n  cmd = touch fill; cat /dev/zero > filler 2>/dev/null; true\n"
    folder.manifest(touching(1, "first") + fill + touching(60, "x" * 100 + "{}", "true; "))
    result = on_small_disk(
        folder,
        "$NINJA first; $NINJA -j1 > ../full 2>&1; echo $? >> ../full; cp .ninja_log ../log;"
        "rm filler; $NINJA > ../freed 2>&1; $NINJA > ../again 2>&1",
    )
    assert result("full").endswith(
        "ninja: build stopped: Error writing to build log: No space left on device.\n1\n"
    )
    assert_log_is_whole(result("log"))
    assert "ninja: " not in result("freed")
    assert result("again") == "ninja: no work to do.\n"


def test_a_full_disk_does_not_stop_the_command_that_would_free_it(folder):
    folder.manifest("build clean: run\n  cmd = rm filler\n")
    result = on_small_disk(
        folder, "cat /dev/zero > filler 2>/dev/null; $NINJA > ../out 2>&1; echo $? >> ../out"
    )
    assert result("out") == (
        "ninja: warning: writing .ninja_journal: No space left on device\n[1/1] clean\n0\n"
    )


def test_a_read_only_folder(folder):
    folder.manifest(touching(2))
    result = on_small_disk(
        folder,
        "$NINJA out0; mount -o remount,ro,bind $PWD; $NINJA out0 > ../done 2>&1;"
        "$NINJA -n > ../dry 2>&1; $NINJA > ../work 2>&1; echo $? >> ../work",
    )
    assert result("done") == "ninja: no work to do.\n"
    assert result("dry") == "[1/1] out1\n"
    assert "Read-only file system" in result("work").splitlines()[0]
    assert result("work").endswith("ninja: build stopped: subcommand failed.\n1\n")


def test_a_command_that_cannot_be_spawned_ends_the_others_cleanly(folder):
    folder.manifest(
        "build slow: run\n  cmd = touch slow; echo $$$$ > pid; exec sleep 100\n"
        "build gate: run\n  cmd = until [ -s pid ]; do sleep 0.01; done; touch gate\n"
        f"build long: run gate\n  cmd = : {'x' * (6 << 20)}\n"
    )
    assert folder.run("-j2") == (
        1,
        "[1/3] gate\nninja: fatal: posix_spawn: Argument list too long\n",
    )
    assert process_state((folder / "pid").read_text()) is None
    assert not (folder / "slow").exists()
    assert folder.has_no_work("gate")


@pytest.mark.parametrize("limit", [56, 80])
def test_few_descriptors_only_slow_the_build(folder, limit):
    edge = (
        "build d/{0}: run\n  cmd = sleep 0.05; touch d/{0}; echo 'd/{0}: build.ninja' > {0}.d\n"
        "  depfile = {0}.d\n  deps = gcc\n  rspfile = {0}.rsp\n  rspfile_content = x\n"
    )
    folder.manifest("".join(edge.format(i) for i in range(50)))
    output = folder.build("-j50", before=in_shell(f"ulimit -n {limit}"))
    assert [line.split()[0] for line in output.splitlines()] == [f"[{i}/50]" for i in range(1, 51)]
    assert folder.has_no_work()


@pytest.mark.parametrize("limit", range(4, 40, 3))
def test_too_few_descriptors_give_a_message(folder, limit):
    folder.manifest(touching(3))
    status, output = folder.run(before=in_shell(f"ulimit -n {limit}"))
    assert status == 0 or (status == 1 and "Too many open files" in output), output
    folder.build()
    assert_log_is_whole((folder / ".ninja_log").read_text())


@pytest.mark.parametrize("redirection", [">&-", "<&- >&- 2>&-", ">/dev/full"])
def test_the_build_goes_on_without_stdout(folder, redirection):
    folder.manifest(touching(5, extra="echo noise; "))
    assert folder.run(before=in_shell(f"exec {redirection}")) == (0, "")
    assert_log_is_whole((folder / ".ninja_log").read_text())
    assert folder.has_no_work()


def test_a_parent_that_ignores_sigchld(folder):
    folder.manifest(touching(1))
    assert folder.build(before=["env", "--ignore-signal=CHLD"]) == "[1/1] out0\n"


def start_unheard(folder, **options):
    reader, writer = os.pipe()
    os.close(reader)
    build = folder.start("-j2", stdout=writer, stderr=subprocess.PIPE, **options)
    os.close(writer)
    return build


def test_when_the_reader_goes_away_ninja_cleans_up_and_dies_of_sigpipe(folder):
    folder.manifest(
        "build slow: run\n  cmd = touch slow; echo $$$$ > pid; exec sleep 100\n"
        "build quick: run\n  cmd = until [ -s pid ]; do sleep 0.01; done; touch quick\n"
    )
    assert finish(start_unheard(folder))[0] == -signal.SIGPIPE
    assert process_state((folder / "pid").read_text()) is None
    assert not {"slow", ".ninja_lock", ".ninja_journal"} & set(os.listdir(folder.path))
    assert folder.has_no_work("quick")


def test_with_sigpipe_ignored_the_build_goes_on_unheard(folder):
    folder.manifest(touching(5))
    assert finish(start_unheard(folder, before=in_shell("trap '' PIPE")))[0] == 0
    assert folder.has_no_work()


def test_a_slow_reader_of_a_non_blocking_pipe_misses_nothing(folder):
    folder.manifest("build out: run\n  cmd = seq 200000\n")
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    build = folder.start(stdout=writer)
    os.close(writer)
    with open(reader, buffering=64) as slowly:
        assert slowly.read().splitlines() == ["[1/1] out", *map(str, range(1, 200001))]
    assert build.wait() == 0


@pytest.mark.parametrize("mib", [600, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_flood_of_output_is_not_held_in_memory(folder, mib):
    folder.manifest(
        f"build out: run\n  cmd = echo first; head -c {mib}M /dev/zero; echo last; touch out\n"
    )
    build = folder.start("--quiet")
    head = tail = build.stdout.read(100)
    while chunk := build.stdout.read(1 << 20):
        tail = (tail + chunk)[-100:]
    _, status, usage = os.wait4(build.pid, 0)
    build.returncode = status
    assert status == 0
    assert head.startswith("first\n")
    assert tail.endswith("last\n")
    assert SANITIZED or usage.ru_maxrss < 400 * 1024
    assert folder.has_no_work()
