"""However a build ends, what it left half done is not taken for finished."""

import os
import pty
import signal

import pytest
from trust_folder import finish, let_the_clock_tick, namespaces, process_state, wait_until

# Writes half its output, and then stalls for as long as the file `stall` exists.
HALVES = (
    "echo one >> out; echo $$$$ > pid; while [ -e stall ]; do sleep 0.01; done; echo two >> out"
)


def start_and_stall(folder, *arguments, **options):
    (folder / "stall").touch()
    (folder / "pid").unlink(missing_ok=True)
    build = folder.start(*arguments, **options)
    return build, folder.read_when_written("pid")


def kill_midway(folder):
    build, job = start_and_stall(folder)
    build.kill()
    finish(build)
    wait_until(lambda: process_state(job) is None)
    (folder / "stall").unlink()


def build_once_then_lose_output(folder, binding=""):
    """The log then vouches for `out`, so timestamps alone would accept any file of that name."""
    (folder / "in").touch()
    folder.manifest(
        f"build out: run in\n  cmd = {HALVES}\n  {binding or 'x = y'}\n"
        "build copy: run out\n  cmd = cp out copy\n"
    )
    folder.build()
    (folder / "out").unlink()
    let_the_clock_tick()


@pytest.mark.parametrize("binding", ["", "restat = 1", "pool = console"])
def test_half_an_output_is_made_again_after_a_kill(folder, binding):
    build_once_then_lose_output(folder, binding)
    kill_midway(folder)
    assert (folder / "out").read_text() == "one\n"

    assert "[2/2] copy" in folder.build("-n")
    output = folder.build("-d", "explain")
    assert "ninja explain: an earlier build left out unfinished" in output
    assert (folder / "copy").read_text() == "one\ntwo\n"
    assert not (folder / ".ninja_journal").exists()
    assert folder.has_no_work()


def test_a_killed_generator_runs_again(folder):
    (folder / "in").touch()
    folder.manifest(
        f"build build.ninja: run in\n  cmd = touch build.ninja; {HALVES}\n  generator = 1\n"
    )
    os.utime(folder / "build.ninja", (1000, 1000))
    kill_midway(folder)

    assert folder.build() == "[1/1] build.ninja\nninja: no work to do.\n"
    assert (folder / "out").read_text().endswith("two\n")
    assert folder.has_no_work()


def test_an_unfinished_edge_is_remembered_until_it_succeeds(folder):
    build_once_then_lose_output(folder)
    kill_midway(folder)
    manifest = (folder / "build.ninja").read_text()

    (folder / "build.ninja").write_text(manifest + "build other: run\n  cmd = touch other\n")
    folder.build("other")
    (folder / "build.ninja").write_text(manifest.replace(HALVES, "echo bad > out; false"))
    assert folder.run()[0] == 1
    (folder / "build.ninja").write_text(manifest)
    folder.build()
    assert (folder / "copy").read_text() == "one\ntwo\n"


def test_a_note_is_settled_even_if_the_edges_outputs_have_changed(folder):
    build_once_then_lose_output(folder)
    kill_midway(folder)
    folder.manifest(f"build extra out: run in\n  cmd = touch extra; {HALVES}\n")
    folder.build()
    assert (folder / "out").read_text() == "one\ntwo\n"
    assert folder.has_no_work()


def test_a_generator_that_is_killed_for_good_does_not_cost_the_manifest(folder):
    (folder / "in").touch()
    folder.manifest(
        "build build.ninja: run in\n  generator = 1\n"
        "  cmd = touch build.ninja; [ -e healed ] || kill -9 $$$$\n"
    )
    os.utime(folder / "build.ninja", (1000, 1000))
    assert folder.run()[0] == 1
    (folder / "healed").touch()
    assert folder.build() == "[1/1] build.ninja\nninja: no work to do.\n"


def test_an_output_that_the_killed_job_had_not_touched_is_not_removed(folder):
    (folder / "out").write_text("kept\n")
    let_the_clock_tick()
    folder.manifest(f"build out: run\n  cmd = {HALVES.replace('echo one >> out; ', '')}\n")
    kill_midway(folder)
    folder.build()
    assert (folder / "out").read_text() == "kept\ntwo\n"


def test_the_output_of_a_job_killed_by_someone_else_is_not_trusted(folder):
    build_once_then_lose_output(folder)
    build, job = start_and_stall(folder, "--memory=off")
    os.kill(int(job), signal.SIGKILL)
    assert finish(build)[0] == 137
    (folder / "stall").unlink()
    folder.build()
    assert (folder / "copy").read_text() == "one\ntwo\n"


def test_an_ordinary_failure_leaves_no_journal(folder):
    folder.manifest("build out: run\n  cmd = touch out; false\n")
    assert folder.run()[0] == 1
    assert (folder / "out").exists()
    assert not (folder / ".ninja_journal").exists()


def test_a_nested_build_leaves_its_parents_notes_alone(folder):
    (folder / "in").touch()
    folder.manifest(
        "build inner: run\n  cmd = touch inner\n"
        "build out: run in\n"
        f"  cmd = : > out; $ninja inner && $ninja -n out > nested.txt; {HALVES}\n"
        "default out\n"
    )
    folder.build()
    (folder / "out").unlink()
    (folder / "inner").unlink()
    kill_midway(folder)

    assert (folder / "inner").exists()
    assert (folder / "nested.txt").read_text() == "ninja: no work to do.\n"
    folder.build()
    assert (folder / "out").read_text() == "one\ntwo\n"
    assert not (folder / ".ninja_journal").exists()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_jobs_and_removes_what_they_wrote(folder, sent):
    build_once_then_lose_output(folder)
    build, job = start_and_stall(folder)
    build.send_signal(sent)
    assert finish(build) == (130, "ninja: build stopped: interrupted by user.\n")
    assert process_state(job) is None
    assert not {"out", ".ninja_lock", ".ninja_journal"} & set(os.listdir(folder.path))


@pytest.fixture
def terminal():
    """The keyboard's end of a terminal, and the options that start a build on it."""
    keyboard, device = pty.openpty()
    yield keyboard, {"before": ["setsid", "--ctty"], "stdin": device}
    os.close(keyboard)
    os.close(device)


@pytest.mark.parametrize("binding", ["", "pool = console"])
def test_control_c(folder, terminal, binding):
    keyboard, on_terminal = terminal
    build_once_then_lose_output(folder, binding)
    build, job = start_and_stall(folder, **on_terminal)
    os.write(keyboard, b"\x03")
    status, output = finish(build)
    assert (status, output.splitlines()[-1]) == (130, "ninja: build stopped: interrupted by user.")
    assert process_state(job) is None
    assert not (folder / "out").exists()


def test_jobs_go_on_while_ninja_is_stopped(folder):
    build_once_then_lose_output(folder)
    build, job = start_and_stall(folder)
    build.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(build.pid) == "T")
    (folder / "stall").unlink()
    wait_until(lambda: process_state(job) is None)
    build.send_signal(signal.SIGCONT)
    assert finish(build) == (0, "[1/2] out\n[2/2] copy\n")
    assert folder.has_no_work()


# Runs in a pid namespace, where the next pid can be chosen. Ninja is stopped so that it cannot see
# the job's child end, and a bystander is given that child's pid before ninja is interrupted.
RECYCLE_A_PID = """
"$@" & ninja=$!
until [ -s pid ]; do sleep 0.01; done
sleep 1.2  # Long enough for ninja to have measured the child.
kill -STOP $ninja; read child < pid; kill $child
until [ -e gone ]; do sleep 0.01; done
echo $((child - 1)) > /proc/sys/kernel/ns_last_pid || exit 77
sleep 100 & bystander=$!
kill -TERM $ninja; kill -CONT $ninja; wait $ninja
kill -PROF $bystander; wait $bystander; ended=$(kill -l $?)
echo "$((bystander - child)) $ended"
"""


def test_a_process_that_inherits_a_jobs_pid_is_not_signalled(folder):
    folder.manifest(
        "build out: run\n  cmd = sleep 100 & echo $$! > pid; wait; : > gone; exec sleep 100\n"
    )
    inside = [*namespaces("--pid", "--mount-proc", "--kill-child"), "sh", "-c", RECYCLE_A_PID, "sh"]
    status, output = folder.run(before=inside)
    if status == 77:
        pytest.skip("cannot choose the next pid")
    assert output.startswith("ninja: build stopped: interrupted by user.\n")
    assert output.endswith("0 PROF\n")


def test_a_rerun_starts_from_nothing_and_is_counted_once(folder):
    folder.manifest(
        "build out: run\n"
        "  cmd = echo one >> out; echo said; mkdir tried 2>/dev/null && kill -9 $$$$; true\n"
        "build copy: run out\n  cmd = cp out copy\n"
    )
    output = folder.build(env={"NINJA_STATUS": "[%s %f %t] "})
    own_lines = [line for line in output.splitlines() if not line.startswith("ninja: ")]
    assert own_lines[:3] == ["[1 1 2] out", "said", "[2 2 2] copy"]
    assert "FAILED" not in output
    assert (folder / "copy").read_text() == "one\n"
    assert not (folder / ".ninja_journal").exists()
