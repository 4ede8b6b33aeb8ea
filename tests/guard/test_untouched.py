"""But for memory, a command cannot tell that it is guarded."""

import contextlib
import os
import pty
import shlex
import signal
import subprocess
import time

import pytest
from guarded import decided, seen_by_user

from support.namespaces import sandbox, unshare
from support.projects import SANITIZED, hog_command, process_state, wait_for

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


def test_the_environment_gains_only_our_own_variable(headroom):
    plain, guarded = (set(run(*way, "env")[1].splitlines()) for way in ([], [headroom, "run"]))
    assert [entry.partition("=")[0] for entry in plain ^ guarded] == ["HEADROOM_BUILD"]


def test_a_compiler_keeps_its_group_its_libraries_and_its_descriptors(headroom, tmp_path):
    (tmp_path / "a.c").touch()
    (tmp_path / "show").write_text(
        "#!/bin/sh\ncut -d' ' -f5,6 /proc/$PPID/stat; readlink /proc/$PPID/fd/* | cut -c1-4\n"
        "grep -o '/.*' /proc/$PPID/maps | sort -u; cat /proc/$PPID/oom_score_adj"
    )
    (tmp_path / "show").chmod(0o755)
    command = ["sh", "-c", "gcc -S a.c -wrapper ./show; true"]
    assert run(headroom, "run", *command, cwd=tmp_path) == run(*command, cwd=tmp_path)


def test_tests_that_all_fit_are_never_paused(guarded):
    project = guarded(800).jobs(6, tool="hog", size=110, rate=100, hold=0.1)
    assert decided(project.build(), "pause") == []


def test_a_process_that_somebody_else_has_stopped_stays_so(guarded):
    project = guarded(300).jobs(4, size=150, hold=0.1)
    script = "sleep 100 & kill -STOP $!; make -j4; cut -d' ' -f3 /proc/$!/stat; kill -KILL $!"
    assert "T" in project.build("sh", "-c", script).log.splitlines()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGRTMIN])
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


@pytest.mark.parametrize("program", ["headroom", "ninja"])
def test_a_build_that_is_resumed_at_once_does_not_stay_stopped(guarded, program):
    project = guarded().jobs(2, until="go")
    build = (
        project.start() if program == "headroom" else project.project.jobs(2, until="go").start()
    )
    wait_for(lambda: len(project.attempts()) == 2, "the jobs to start")
    for turn in range(40):
        os.killpg(build.process.pid, signal.SIGTSTP)
        time.sleep(turn % 10 * 0.0001)
        os.killpg(build.process.pid, signal.SIGCONT)
        time.sleep(0.02)
        wait_for(
            lambda: "T" not in {state for _, state in project.processes().values()}, "all to run"
        )
    (project / "go").touch()
    assert build.finish().status == 0


def test_compilers_that_we_paused_stay_so_when_the_build_is_resumed(guarded):
    project = guarded(300).jobs(6, size=120, rate=300, hold=0.2)
    build = project.start()
    wait_for(project.is_holding_one, "a pause")
    while build.process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.process.pid, signal.SIGTSTP)
            time.sleep(0.05)
            os.killpg(build.process.pid, signal.SIGCONT)
        time.sleep(0.2)
    assert (build.process.returncode, project.limit.oom_kills()) == (0, 0), build.finish()


def test_as_pid_1_it_reaps_orphans_and_passes_signals_on(guarded):
    project = guarded(300).jobs(4, size=150, rate=500)
    script = """
        trap 'exit 7' TERM; orphan=$(sh -c 'true & echo $!')
        while [ -e /proc/$orphan ]; do sleep .01; done
        make -j4 && echo $PPID >parent; while :; do sleep .01; done"""
    build = project.start("sh", "-c", script, under=unshare("-pf", "--mount-proc", "--kill-child"))
    wait_for(lambda: (project / "parent").exists() and (project / "parent").read_text(), "make")
    assert (project / "parent").read_text() == "1\n"
    (guard,) = (pid for pid, (name, _) in project.processes().items() if name == "headroom")
    os.kill(guard, signal.SIGTERM)
    assert build.finish().status == 7
    assert project.limit.oom_kills() == 0
    project.assert_built()


def test_a_compiler_left_in_the_background_goes_on(guarded):
    project = guarded()
    script = f"{hog_command('a.o', mark='began', until='go')} & until [ -e began ]; do :; done"
    assert project.run("sh", "-c", script).status == 0
    assert process_state(project.attempts()[0].pid)
    (project / "go").touch()
    wait_for(lambda: not project.processes(), "the compiler to end")
    assert (project / "a.o").read_text() == "complete\n"


@pytest.mark.parametrize("options", [None, "detect_leaks=0"])
def test_a_program_under_address_sanitizer_runs(headroom, tmp_path, need, options):
    need("gcc")
    (tmp_path / "a.c").write_text("int main() { return 7; }\n")
    subprocess.run(["gcc", "-fsanitize=address", "a.c"], cwd=tmp_path, check=True)
    command = ["env", f"ASAN_OPTIONS={options}", "./a.out"] if options else ["./a.out"]
    assert run(headroom, "run", *command, cwd=tmp_path) == (7, "", "")


@pytest.mark.skipif(SANITIZED, reason="sanitizers need /proc")
def test_without_proc_one_line_says_so(headroom):
    status, out, err = run(*sandbox("/proc"), headroom, "run", "echo", "ran")
    assert (status, out) == (0, "ran\n"), err
    (line,) = err.splitlines()
    assert "unguarded" in line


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
    script = 'echo "$NINJA_MEMORY,$HEADROOM_BUILD"'
    assert run(headroom, "run", "--memory", "off", "sh", "-c", script) == (0, "off,\n", "")
