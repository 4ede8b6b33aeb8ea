"""Jobs that are only clients: the compiler runs under a real sccache or distccd."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.projects import hog_command, wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_listening(port):
    def connects():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(connects, "the server")


def add_compiler(project, before_compiling):
    """Writes a gcc that runs a shell command whenever it is about to make an object."""
    path = project / "bin" / "gcc"
    path.parent.mkdir()
    cases = f'*" -E "*) ;; *" -c "*) {before_compiling} ;;'
    path.write_text(f'#!/bin/sh\ncase " $* " in {cases} esac\nexec gcc "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def sccache(need, tmp_path):
    """Starts a server inside the project's limit, and gives its clients' environment."""
    need("sccache", "gcc")

    def start(project):
        port = free_port()
        env = {
            "SCCACHE_SERVER_PORT": str(port),
            "SCCACHE_DIR": str(tmp_path / f"sccache-{port}"),
            "SCCACHE_CONF": str(tmp_path / "absent"),
        }
        project.spawn(["sccache"], {**env, "SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"})
        wait_until_listening(port)
        return env

    return start


def add_clients(project, launcher, compiler, count):
    for i in range(count):
        (project / f"{i}.c").write_text(f"int f{i}(void) {{ return {i}; }}\n")
        project.edge(f"{i}.o", f"{launcher} {compiler} -c {i}.c -o {i}.o")


def test_a_build_through_sccache_finishes_and_learns_the_compilers_sizes(
    new_project, sccache, stock
):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("on one core sccache runs one compiler at a time")
    project = new_project(400)
    grow = hog_command("/dev/null", size=220, rate=600, hold=0.3)
    add_clients(project, "sccache", add_compiler(project, f"{grow} || exit"), 5)
    project.assert_stock_fails(stock, env=sccache(project))

    outcome = project.build_unharmed(env=sccache(project))
    assert outcome.decided("evict") == [], outcome
    report = subprocess.check_output(
        [project.ninja, "-t", "memory", "--json"], cwd=project.directory
    )
    peaks = [edge["peak_bytes"] >> 20 for edge in json.loads(report)["edges"]]
    assert len(peaks) == 5 and all(200 < peak < 250 for peak in peaks), report


def test_so_does_one_under_make_and_the_guard(new_project, sccache, ninja, need):
    need("make")
    project = new_project(400)
    grow = hog_command("/dev/null", size=220, rate=600, hold=0.3)
    compiler = add_compiler(project, f"{grow} || exit")
    for i in range(3):
        (project / f"{i}.c").write_text(f"int f{i}(void) {{ return {i}; }}\n")
    headroom = ninja.with_name("headroom")
    make = ["make", "-j3", f"CC=sccache {compiler}", "0.o", "1.o", "2.o"]
    outcome = project.spawn([headroom, "run", *make], sccache(project)).finish()
    assert (outcome.status, project.limit.oom_kills()) == (0, 0), outcome
    profile = subprocess.check_output([headroom, "report", "--profile", "-"], text=True)
    assert len(re.findall(r"\d\.o +peak=2[2-4]\dMiB", profile)) == 3, profile


DAEMON = """
import os, subprocess, threading
def serve(output):
    done = subprocess.run(f"tools/g++ --size 200 --rate 400 --hold 0.3 -o {output}".split())
    with open(output + ".reply", "w") as reply:
        print(255 if done.returncode else 0, file=reply)
for line in open(os.open("requests", os.O_RDWR)):
    threading.Thread(target=serve, args=line.split()).start()
"""
CLIENT = """#!/bin/sh
rm -f $5.reply; mkfifo $5.reply; echo $5 >requests; read status <$5.reply; exit $status
"""


def test_compilers_under_a_daemon_of_any_name_finish(new_project):
    project = new_project(512)
    os.mkfifo(project / "requests")
    (project / "zccache").write_text(CLIENT)
    (project / "zccache").chmod(0o755)
    for i in range(8):
        project.edge(f"{i}.o", f"./zccache g++ -c {i}.cc -o {i}.o")
    project.spawn([sys.executable, "-c", DAEMON])
    project.build_unharmed("-j8")


def test_a_client_is_not_offered_to_the_kernel_in_place_of_its_compiler(new_project):
    project = new_project()
    for name in ("sccache", "ccache"):
        (project / name).write_text("#!/bin/sh\ncat /proc/self/oom_score_adj\n")
        (project / name).chmod(0o755)
        project.edge(f"{name}.o", f"./{name} gcc -c a.c >{name}.o")
    project.build()
    assert (project / "sccache.o").read_text() == Path("/proc/self/oom_score_adj").read_text()
    assert (project / "ccache.o").read_text() == "1000\n"


def test_a_kernel_kill_under_sccaches_server_is_known(new_project, sccache, sabotage, stock):
    project = new_project(200)
    add_clients(project, "sccache", add_compiler(project, f"export {sabotage('cc1', 'oom')}"), 1)
    project.edge("neighbour", hog_command("neighbour", until="death-0"))
    project.assert_stock_fails(stock, env=sccache(project))
    assert len(project.build(env=sccache(project)).reruns("0.o")) == 1


@pytest.mark.parametrize("width", [40, pytest.param(200, marks=pytest.mark.slow)])
def test_distcc_jobs_run_at_full_width_while_local_links_stay_guarded(
    new_project, need, cleanup, width
):
    need("distcc", "distccd", "gcc")
    # As root, distccd would turn into a user who cannot reach the test's folder.
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if subprocess.run([*as_user, "true"], check=False).returncode:
        pytest.skip("root needs a user namespace to run distccd, and they are not allowed")
    project = new_project(400 + 2 * width)
    # No compile ends until all have arrived. The server stands for other machines, so it runs
    # outside the limit.
    os.mkfifo(project / "gate")
    gate = os.open(project / "gate", os.O_RDWR)
    cleanup.callback(os.close, gate)
    arrivals = project / "arrivals"
    arrivals.touch()
    compiler = add_compiler(project, f"echo >>{arrivals}; read line <{project / 'gate'}")
    add_clients(project, "distcc", compiler, width)
    objects = " ".join(project.outputs)
    for i in range(4):
        link = hog_command(f"app{i}", size=250, rate=1000, hold=0.2).replace("-c source.cc", "0.o")
        project.edge(f"app{i}", link, objects)

    port = free_port()
    options = f"--daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1 --port {port}"
    (project / "allowed").write_text(f"{compiler}\n")
    server = subprocess.Popen(
        [
            *as_user,
            "distccd",
            *options.split(),
            f"--jobs={width}",
            f"--log-file={project / 'd.log'}",
        ],
        env={**os.environ, "DISTCC_CMDLIST": str(project / "allowed")},
        start_new_session=True,
    )
    cleanup.callback(server.wait)
    cleanup.callback(os.killpg, server.pid, 9)
    wait_until_listening(port)

    hosts = f"--localslots_cpp={width} 127.0.0.1:{port}/{width}"
    env = {"DISTCC_HOSTS": hosts, "DISTCC_FALLBACK": "0", "DISTCC_DIR": str(project.directory)}
    build = project.start(f"-j{width}", env=env)
    wait_for(
        lambda: len(arrivals.read_text()) == width or build.process.poll() is not None,
        "all compiles to reach the server",
    )
    os.write(gate, b"\n" * width)
    outcome = build.finish()
    outcome.assert_succeeded()
    assert project.limit.oom_kills() == 0, outcome
