"""What becomes of jobs when ninja is killed, and commands that are hard to start."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from trust_folder import finish, process_state, wait_until


def sleeper(name):
    return f"sh -c 'echo $$$$ > {name}.pid; exec sleep 100'"


@pytest.fixture
def sleepers(folder):
    """Waits for the jobs to say who they are, and ends those that the test leaves."""
    pids = []

    def find(*names):
        pids.extend(int(folder.read_when_written(f"{name}.pid")) for name in names)
        return pids[-len(names) :]

    yield find
    for pid in filter(process_state, pids):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def orphan_killer_of(build):
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            is_child = f") S {build.pid} " in (process / "stat").read_text(errors="replace")
            if is_child and (process / "cmdline").read_bytes().endswith(
                b"headroom-orphan-killer\0"
            ):
                return process
    return None


def kill_and_see_them_go(build, pids):
    wait_until(lambda: orphan_killer_of(build))
    leads_group = os.getpgid(build.pid) == build.pid
    os.kill(-build.pid if leads_group else build.pid, signal.SIGKILL)
    finish(build)
    wait_until(lambda: not any(map(process_state, pids)))


@pytest.mark.parametrize("memory", ["90%", "off"])
@pytest.mark.parametrize("pool", ["", "console"])
def test_no_descendant_outlives_a_killed_ninja(folder, sleepers, pool, memory):
    ways = {
        "plain": "",
        "session": "setsid -w",
        "group": "timeout 100",
        "both": "timeout 99 setsid",
    }
    command = " & ".join(f"{way} {sleeper(name)}" for name, way in ways.items())
    folder.manifest(f"build out: run\n  cmd = {command}; wait\n  pool = {pool}\n")
    build = folder.start(f"--memory={memory}")
    kill_and_see_them_go(build, sleepers(*ways))


def test_stopped_jobs_go_when_ninjas_whole_group_is_killed(folder, sleepers):
    folder.manifest(f"build out: run\n  cmd = setsid -w {sleeper('out')}; true\n")
    build = folder.start(start_new_session=True)
    (pid,) = sleepers("out")
    os.kill(pid, signal.SIGSTOP)
    kill_and_see_them_go(build, [pid])


def test_a_job_goes_though_one_that_started_before_it_has_finished(folder, sleepers):
    folder.manifest(
        "build early: run\n  cmd = until [ -e go ]; do sleep 0.01; done; touch early\n"
        f"build late: run\n  cmd = {sleeper('late')}\n"
    )
    build = folder.start("-j2")
    pids = sleepers("late")
    wait_until(lambda: orphan_killer_of(build))
    (folder / "go").touch()
    wait_until(lambda: "\tearly\t" in folder.read_when_written(".ninja_log"))
    kill_and_see_them_go(build, pids)


def test_an_orphan_in_a_group_of_its_own_goes_too(folder, sleepers):
    orphan = f"(timeout 100 {sleeper('out')} & until [ -e seen ]; do sleep 0.01; done)"
    folder.manifest(f"build out: run\n  cmd = {orphan}; echo > orphaned; sleep 100\n")
    build = folder.start()
    pids = sleepers("out")
    wait_until(lambda: orphan_killer_of(build))
    doomed = orphan_killer_of(build) / "fd" / "1"
    wait_until(lambda: str(pids[0]) in doomed.read_text().split())
    (folder / "seen").touch()
    folder.read_when_written("orphaned")
    kill_and_see_them_go(build, pids)


def test_a_job_goes_though_ninja_is_killed_at_once(folder, sleepers):
    command = "sleep 100 & echo $$! > out.pid; kill -9 $$PPID; wait"
    folder.manifest(f"build out: run\n  cmd = {command}\n")
    assert folder.run()[0] == -signal.SIGKILL
    (pid,) = sleepers("out")
    wait_until(lambda: process_state(pid) is None)


def test_jobs_go_though_descriptors_are_few(folder, sleepers):
    names = [f"o{i}" for i in range(16)]
    edges = (f"build {name}: run\n  cmd = {sleeper(name)}\n  ninja_memory = 1M\n" for name in names)
    folder.manifest("".join(edges))
    # Watching memory would take more of them, the deeper this machine's cgroups are nested.
    few = ["sh", "-c", 'ulimit -n 48; exec "$@"', "sh"]
    build = folder.start("-j16", "--memory=off", before=few)
    kill_and_see_them_go(build, sleepers(*names))


@pytest.mark.parametrize("way", ["", "setsid"])
def test_a_server_that_a_finished_job_left_survives(folder, sleepers, way):
    folder.manifest(
        f"build server: run\n  cmd = {way} {sleeper('server')} >/dev/null 2>&1 &"
        " sleep 0.1; touch server\n"
        f"build client: run server\n  cmd = {sleeper('client')}\n"
    )
    build = folder.start()
    server, client = sleepers("server", "client")
    kill_and_see_them_go(build, [client])
    assert process_state(server) in ("R", "S")


def test_a_build_that_ends_leaves_no_orphan_killer(folder):
    folder.manifest("build out: run\n  cmd = until [ -e go ]; do sleep 0.01; done\n")
    build = folder.start()
    wait_until(lambda: orphan_killer_of(build))
    killer = orphan_killer_of(build)
    (folder / "go").touch()
    assert finish(build)[0] == 0
    assert not killer.exists()


@pytest.mark.parametrize("size", [(128 << 10) - 1, 128 << 10, 1400 << 10])
@pytest.mark.parametrize("pool", ["", "console"])
def test_a_long_command_means_what_a_short_one_does(folder, size, pool):
    start, end = "printf '%s\\n' \"$0 $#\" '", "' > out; cat >> out; exit 3"
    room = size - len(start + end)
    text = ('é "$1" \\ `*`  ' * (room // 15)).encode().ljust(room, b"x").decode()
    command = (start + text + end).replace("$", "$$")
    folder.manifest(f"build out: run\n  cmd = {command}\n  pool = {pool}\n")
    (folder / "typed").write_text("typed\n")
    with (folder / "typed").open() as typed:
        assert folder.run(stdin=typed)[0] == 3
    assert (folder / "out").read_text() == f"/bin/sh 0\n{text}\n" + ("typed\n" if pool else "")
