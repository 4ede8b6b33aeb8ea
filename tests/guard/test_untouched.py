"""But for memory, a command cannot tell that it is guarded."""

import os
import pty
import shlex
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from guarded import decided, seen_by_user

from support.projects import hog_command, process_state, wait_for

WARNS = "int f() { int unused; return 0; }\n"
WRONG = "int f() { return undeclared; }\n"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "script",
    [
        "cat; echo out; echo err >&2; exit 3",
        "kill -USR1 $$",
        "umask; ulimit -n; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd",
        "cc -Wall -c warns.c && cksum warns.o",
        "cc -c wrong.c",
        "cc -E warns.c; cc -Wall -S warns.c -o - 2>&1",
        "cc -x c -c - -o piped.o && nm piped.o",
        "cc --version; cc -print-prog-name=ld; cc",
        "printf '%s\\n' -c warns.c > words && cc @words '-DEMPTY=' -I '' && cksum warns.o",
        "cc -c warns.c >&- 2>&- <&-; cksum warns.o",
    ],
)
def test_streams_status_and_files_are_the_same(headroom, tmp_path, script):
    results = []
    for prefix in ([], [headroom, "run", "--"]):
        folder = tmp_path / str(len(prefix))
        folder.mkdir()
        (folder / "warns.c").write_text(WARNS)
        (folder / "wrong.c").write_text(WRONG)
        result = run(*prefix, "sh", "-c", script, cwd=folder, input="int piped;\n")
        results.append((result, sorted(os.listdir(folder))))
    assert results[0] == results[1]


def test_a_terminal_gets_the_same_colours(headroom, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    (tmp_path / "wrong.c").write_text(WRONG)

    def on_terminal(*prefix):
        ours, theirs = pty.openpty()
        command = [*prefix, "cc", "-c", "wrong.c"]
        subprocess.run(command, cwd=tmp_path, stdout=theirs, stderr=theirs, check=False)
        os.write(theirs, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(ours, 1 << 16)
        os.close(ours)
        os.close(theirs)
        return shown

    assert b"\x1b[" in on_terminal()
    assert on_terminal(headroom, "run") == on_terminal()


def test_a_compile_error_appears_once_after_a_rerun(guarded, sabotage):
    project = guarded()
    (project / "a.c").write_text(WARNS)
    # The first attempt has printed its warning by the time that the assembler is killed.
    preload, *fate = sabotage("as", signal.SIGKILL.value).split()
    env = dict(setting.split("=") for setting in (preload, *fate))
    outcome = project.run("gcc", "-Wall", "-c", "a.c", env=env)
    assert outcome.status == 0, outcome
    assert decided(outcome, "start") == ["a.c", "a.c"]
    assert seen_by_user(outcome).count("warning: unused variable") == 1
    assert "Killed" not in outcome.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_ends_the_build_as_it_would_have(guarded, send, number):
    project = guarded()
    build = project.start(*shlex.split(hog_command("a.o", until="never")))
    wait_for(project.attempts, "the job to start")
    send(build.process.pid, number)
    outcome = build.finish()
    assert (outcome.status, seen_by_user(outcome)) == (-number, "")
    assert len(project.attempts()) == 1
    assert not project.processes()


def test_suspending_the_build_suspends_its_compilers(guarded):
    project = guarded().jobs(2, until="go")
    build = project.start()
    wait_for(lambda: len(project.attempts()) == 2, "the jobs to start")
    os.killpg(build.process.pid, signal.SIGTSTP)
    wait_for(lambda: {state for _, state in project.processes().values()} == {"T"}, "all to stop")
    (project / "go").touch()
    os.killpg(build.process.pid, signal.SIGCONT)
    assert build.finish().status == 0
    assert len(project.attempts()) == 2


def test_a_compiler_left_in_the_background_goes_on(guarded):
    project = guarded()
    script = f"{hog_command('a.o', mark='began', until='go')} & until [ -e began ]; do :; done"
    assert project.run("sh", "-c", script).status == 0
    assert process_state(project.attempts()[0].pid)
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "the compiler to end")
    assert (project / "a.o").read_text() == "complete\n"


def test_only_this_user_can_reach_the_socket(headroom):
    script = 'stat -c "%a %u" "$HEADROOM_GUARD" "${HEADROOM_GUARD%/*}"; echo "$HEADROOM_GUARD"'
    socket, folder, path = run(headroom, "run", "sh", "-c", script)[1].splitlines()
    assert (socket, folder) == (f"600 {os.getuid()}", f"700 {os.getuid()}")
    assert not Path(path).exists()


@pytest.mark.parametrize("options", [None, "detect_leaks=0"])
def test_a_program_under_address_sanitizer_runs(headroom, tmp_path, need, options):
    need("gcc")
    (tmp_path / "a.c").write_text("int main() { return 7; }\n")
    subprocess.run(["gcc", "-fsanitize=address", "a.c"], cwd=tmp_path, check=True)
    command = ["env", f"ASAN_OPTIONS={options}", "./a.out"] if options else ["./a.out"]
    assert run(headroom, "run", *command, cwd=tmp_path) == (7, "", "")


def test_where_the_hook_cannot_be_loaded_one_line_says_so(headroom):
    script = """
        mount -t tmpfs none /mnt && cp "$0" /mnt/headroom && cd /mnt && touch a.c &&
        mount -t tmpfs -o noexec none /tmp &&
        XDG_CACHE_HOME=/tmp TMPDIR=/tmp ./headroom run cc -c a.c && ls a.o"""
    if run("unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt")[0] != 0:
        pytest.skip("cannot make a mount namespace")
    status, out, err = run("unshare", "-rm", "sh", "-c", script, headroom)
    assert (status, out) == (0, "a.o\n"), err
    (line,) = err.splitlines()
    assert "not held back" in line
    assert "noexec" in line


def test_the_hook_needs_no_particular_c_library(headroom, need):
    need("readelf")
    hook = run(headroom, "run", "sh", "-c", "echo ${LD_PRELOAD##*:}")[1].strip()
    assert not os.stat(hook).st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    status, described, _ = run("readelf", "--dynamic", "--version-info", hook)
    assert status == 0
    assert "NEEDED" not in described
    assert "GLIBC" not in described


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("", 125, "usage: headroom run"),
        ("run", 125, "no command to run"),
        ("run --memory", 125, "--memory needs a value"),
        ("run --memory lots true", 125, "invalid --memory"),
        ("run -j8 make", 125, "unknown option '-j8'"),
        ("run --memory-profile absent true", 125, "absent"),
        ("--memory 1G run true", 125, "options follow 'run'"),
        ("make -j8", 125, "write 'headroom run -- make ...'"),
        ("run absent", 127, "cannot run 'absent'"),
        ("run /", 126, "cannot run '/'"),
    ],
)
def test_a_mistake_is_named(headroom, arguments, status, words):
    found, out, err = run(headroom, *arguments.split())
    assert (found, out) == (status, "")
    assert words in err


def test_memory_off_only_runs_the_command(headroom):
    script = 'echo "$NINJA_MEMORY,$HEADROOM_GUARD"'
    assert run(headroom, "run", "--memory", "off", "sh", "-c", script) == (0, "off,\n", "")
