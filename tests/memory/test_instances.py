"""Several ninjas under one limit."""

import math
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from support.projects import hog_command, most_at_once, wait_for

JOBS = {"size": 110, "rate": 500, "hold": 0.2}


def superbuild(new_project, limit, program=None):
    outer = new_project(limit)
    inner = [new_project(outer.limit).jobs(4, **JOBS) for _ in range(3)]
    for i, project in enumerate(inner):
        project.write()
        run = f"{program or f'{outer.ninja} -d memory'} -j64 -C {project.directory}"
        # Nothing may depend on an inherited environment.
        outer.edge(f"inner{i}", f"env -i {run} && touch inner{i}")
    return outer, inner


def test_nested_builds_share_the_limit_and_none_is_evicted_whole(new_project, stock):
    superbuild(new_project, 400, stock)[0].assert_stock_fails(stock)
    outer, inner = superbuild(new_project, 400)
    outcome = outer.build_unharmed()
    assert not set(outcome.decided("evict")) & set(outer.outputs), outcome
    assert most_at_once([attempt for project in inner for attempt in project.attempts()]) > 1


def test_a_nested_build_obeys_the_outer_budget(new_project):
    outer, inner = new_project(), new_project()
    for i in range(4):
        inner.edge(f"{i}.o", hog_command(f"{i}.o", size=100, hold=0.2), ninja_memory="100M")
    inner.write()
    outer.edge("inner", f"{outer.ninja} -j64 -C {inner.directory} && touch inner")
    outer.build("--memory=150M")
    assert most_at_once(inner.attempts()) == 1


def test_unrelated_builds_share_the_limit(new_project, cgroup, stock):
    def four_builds(start):
        limit = cgroup(400)
        projects = [new_project(cgroup(None, limit)).jobs(3, **JOBS) for _ in range(4)]
        return [build.finish() for build in [start(p) for p in projects]], limit.oom_kills()

    outcomes, _ = four_builds(lambda project: project.start_stock(stock))
    assert any(outcome.status != 0 for outcome in outcomes)
    outcomes, kills = four_builds(lambda project: project.start())
    for outcome in outcomes:
        outcome.assert_succeeded()
    assert kills == 0, outcomes


def test_builds_that_may_not_all_fit_share_the_cores(new_project, cgroup):
    limit = cgroup(2000)
    projects = [new_project(limit).jobs(3, size=150, rate=100, burn=True) for _ in range(8)]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for project in projects:
        project.start(under=one_core)

    def attempts():
        return [attempt for project in projects for attempt in project.attempts()]

    first_grown = wait_for(lambda: [a.grown for a in attempts() if a.grown < math.inf], "a job")
    assert sum(attempt.start < min(first_grown) for attempt in attempts()) <= 2


def claim_everything(project, **options):
    project.edge("big.o", hog_command("big.o", until="go", **options), ninja_memory="350M")
    build = project.start()
    wait_for(project.attempts, "the first build's job")
    return build


def one_large_job(project):
    project.edge("other.o", hog_command("other.o", size=50), ninja_memory="300M")
    return project


@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_build_that_waits_for_another_goes_on_when_that_is_gone(new_project, fate):
    first = new_project(400)
    holder = claim_everything(first, burn=True)
    second = one_large_job(new_project(first.limit))
    waiter = second.start()
    wait_for(lambda: waiter.so_far().decided("hold"), "the second build to wait")
    assert second.attempts() == []
    holder.process.send_signal(signal.SIGKILL if fate == "kill" else signal.SIGSTOP)
    waiter.finish().assert_succeeded()


def sandbox(*options):
    words = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", *options]
    tried = subprocess.run([*words, "true"], capture_output=True, text=True, check=False)
    if tried.returncode != 0:
        pytest.skip(f"needs namespaces: {tried.stderr.strip()}")
    return words


@pytest.mark.parametrize("clock", [[], ["--time", "--monotonic=100000"]], ids=["pid", "time"])
def test_a_sandboxed_build_waits_for_another(new_project, clock):
    first = new_project(400)
    claim_everything(first, burn=True)
    second = one_large_job(new_project(first.limit))
    waiter = second.start(under=sandbox(*clock))
    wait_for(lambda: waiter.so_far().decided("hold") or second.attempts(), "a decision")
    assert second.attempts() == []
    (first / "go").touch()
    waiter.finish().assert_succeeded()


@pytest.mark.parametrize("fence", ["sandbox", "isolation"])
def test_a_nested_build_behind_a_fence_still_sees_the_outer_one(new_project, fence):
    outer = new_project(400)
    inner = one_large_job(new_project(outer.limit))
    inner.write()
    prefix = " ".join(sandbox()) if fence == "sandbox" else ""
    run = f"{prefix} {outer.ninja} -d memory -C {inner.directory} > inner.log 2>&1"
    outer.edge("big.o", hog_command("big.o", until="go", burn=True), ninja_memory="250M")
    started = "until [ -s runs.log ]; do sleep 0.01; done"
    outer.edge("inner", f"{started}; {run} && touch inner", ninja_memory="1M")
    log = outer / "inner.log"
    log.touch()
    build = outer.start(*(["--memory-isolate"] if fence == "isolation" else []))
    wait_for(lambda: "hold other.o" in log.read_text() or inner.attempts(), "a decision")
    assert inner.attempts() == []
    (outer / "go").touch()
    outcome = build.finish()
    outcome.assert_succeeded()
    if "without libcgroup" in outcome.text:
        pytest.skip("built without libcgroup")


def test_a_build_that_runs_a_server_for_ever_blocks_nobody(new_project):
    first = new_project(400)
    first.edge("serve", "touch serving; sleep 600", ninja_memory="350M", pool="console")
    server = first.start()
    wait_for((first / "serving").exists, "the server")
    one_large_job(new_project(first.limit)).build()
    assert server.process.poll() is None


def test_builds_under_different_limits_share_nothing(new_project):
    claim_everything(new_project(400))
    outcome = one_large_job(new_project(400)).build()
    assert outcome.decided("hold") == []


def test_what_instances_share_is_closed_to_other_users(new_project):
    build = claim_everything(new_project(400))
    files = Path(f"/proc/{build.process.pid}/fd").iterdir()
    (ledger,) = (file for file in files if "ninja-headroom" in str(file.resolve()))
    assert stat.S_IMODE(ledger.stat().st_mode) == 0o600
    assert ledger.stat().st_uid == os.geteuid()
