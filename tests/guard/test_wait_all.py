"""`headroom run --wait-all`, and what is said without it."""

import signal

import pytest

from support.projects import hog_command, wait_for

LEFT = "headroom: sleep was left running, unguarded; with --wait-all the guard would stay\n"
BOTH_WAYS = pytest.mark.parametrize("options", [["--wait-all"], ["--wait-all", "--memory=off"]])


def names(project):
    return [name for name, _ in project.processes().values()]


def start_server(project, script, options):
    """Detached twice over, as a daemon is. The command itself ends with 3."""
    (project / "server").write_text(script)
    build = project.start("sh", "-c", "setsid -f sh server; exit 3", options=options)
    wait_for(lambda: (project / "ready").exists() and names(project).count("sh") == 1, "it")
    return build


@pytest.mark.parametrize(("options", "said"), [([], LEFT), (["--quiet"], "")])
def test_a_server_that_is_left_behind_gets_one_line(guarded, options, said):
    project = guarded()
    script = "for i in 1 2; do setsid -f sleep 60; done; until pgrep -P $PPID -cx sleep | grep -q 2"
    outcome = project.run("sh", "-c", script + "; do :; done", options=options)
    assert (outcome.status, outcome.log) == (0, said)
    assert names(project) == ["sleep", "sleep"]


def test_only_the_outermost_guard_says_it(guarded, headroom):
    inner = f"{headroom} run -- sh -c 'sleep 60 &'; until pgrep -P $PPID -x sleep >pid; do :; done"
    assert guarded().run("sh", "-c", inner, options=[]).log == LEFT


def test_what_a_detached_server_starts_later_is_guarded(guarded):
    project = guarded(300).jobs(5, size=150, rate=500, hold=0.2)
    script = "touch ready; until [ -e go ]; do sleep .01; done; make -j5"
    build = start_server(project, script, ["--wait-all"])
    (project / "go").touch()
    outcome = build.finish()
    assert outcome.status == 3, outcome
    project.assert_built()
    assert project.limit.oom_kills() == 0
    assert "left running" not in outcome.log


@BOTH_WAYS
def test_signals_reach_the_server_and_only_an_end_ends_it(guarded, options):
    project = guarded()
    script = (
        "trap 'echo hup >>got' HUP; trap 'echo usr1 >>got' USR1\n"
        "trap 'echo term >>got; exit' TERM\n"
        "sleep 600 & touch ready got; while :; do wait; done"
    )
    build = start_server(project, script, options)
    got = ""
    for sent in (signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM):
        wait_for(lambda: "sleep" in names(project), "the server's child")
        build.process.send_signal(sent)
        got += sent.name[3:].lower() + "\n"
        wait_for(lambda got=got: (project / "got").read_text() == got, got)
    # The server does not tell its child, so the guard has to.
    assert build.finish().status == 3
    assert not project.processes()


@BOTH_WAYS
def test_it_stays_until_the_last_of_a_chain_of_orphans_has_ended(guarded, options):
    project = guarded()
    (project / "chain").write_text("if [ $1 = 0 ]; then touch done; else sh chain $(($1 - 1)) & fi")
    assert project.run("sh", "chain", "200", options=options).status == 0
    assert (project / "done").exists()


def test_a_kill_is_told_though_the_command_does_not_fail(guarded, without_disk):
    project = guarded(200)
    job = hog_command("big.o", size=400, rate=400)
    build = start_server(project, f"touch ready; {job}; sleep .5", ["--wait-all"])
    said = "headroom: warning: big.o was killed (out of memory)\n"
    assert said in build.finish().log


@pytest.mark.parametrize("option", ["", "--wait-all"])
def test_a_child_that_it_inherits_from_the_shell_is_not_the_commands(guarded, headroom, option):
    script = f"exec {headroom} run {option} -- echo built > >(cat)"
    build = guarded().project.spawn(["bash", "-c", script])
    assert build.finish().status == 0
    assert wait_for(lambda: build.so_far().log, "cat to pass it on") == "built\n"
