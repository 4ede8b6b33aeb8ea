"""Real distcc and icecream, with real compilers: a client and workers, each in its own limit."""

import re
import subprocess
import time

import pytest

from support.farm import Distcc, Icecream
from support.projects import wait_for

# Its memory goes with the square of DEPTH: about 150 MiB at 1150, in half a second.
HEAVY = """
template <int N, int... I> struct List : List<N - 1, N, I...> {};
template <int... I> struct List<0, I...> { static constexpr int size = sizeof...(I); };
int NAME() { return List<DEPTH>::size; }
"""
FLAGS = "-O1 -ftemplate-depth=9999"


class Sources:
    """Heavy files in a project, which a farm's client builds with ninja or make."""

    def __init__(self, project, farm, count=12, depth=1150, compiler="g++", name="src/heavy{}.cc"):
        self.project, self.farm, self.compiler = project, farm, compiler
        self.names = [name.format(i) for i in range(count)]
        (project / "src").mkdir()
        rules = ""
        for i, source in enumerate(self.names):
            (project / source).write_text(HEAVY.replace("DEPTH", str(depth)))
            command = f"{farm.launcher} {compiler} {FLAGS} -DNAME=f -c '{source}' -o {i}.o"
            project.edge(f"{i}.o", command)
            rules += f"{i}.o:\n\t@{command}\n"
        (project / "Makefile").write_text(f"all: {' '.join(project.outputs)}\n{rules}")
        project.write()

    def start(self, *command, **variables):
        for output in self.project.outputs:
            (self.project / output).unlink(missing_ok=True)
        command = command or (self.project.ninja, "-j64", "-k0")
        there = self.farm.client.wrap(command, self.project.directory)
        return self.project.spawn(there, self.farm.variables() | variables)

    def assert_as_if_built_locally(self):
        """The files differ only in their names, and an object holds that once."""
        local = f"{self.compiler} {FLAGS} -DNAME=f -c '{self.names[0]}' -o local.o"
        subprocess.run(local, shell=True, cwd=self.project.directory, check=True)
        expected = (self.project / "local.o").read_bytes()
        for i in range(min(len(self.names), 10)):
            named = expected.replace(b"0.cc\0", f"{i}.cc\0".encode())
            assert (self.project / f"{i}.o").read_bytes() == named


def names_in_reports(farm, count):
    """Once that many jobs have ended in them, while the guards run."""

    def names():
        time.sleep(0.3)
        builds = [worker.last_build() for worker in farm.workers]
        settled = [build for build in builds if build.get("unfinished") == 0]
        done = [job["output"] for build in settled for job in build["heaviest"]]
        return sorted(done) if len(done) >= count else None

    return wait_for(names, "the reports")


def is_compiling(worker):
    return worker.limit.stat().get("rss", worker.limit.stat().get("anon")) > 64 << 20


@pytest.mark.parametrize("kind", [Distcc, pytest.param(Icecream, marks=pytest.mark.slow)])
def test_unguarded_workers_run_out_of_memory(new_farm, new_project, kind):
    farm = new_farm(kind, workers=1)
    farm.start(guarded=False)
    build = Sources(new_project(), farm, count=8).start()
    wait_for(lambda: farm.has_run_out() or build.process.poll() is not None, "an end")
    assert farm.has_run_out()


@pytest.mark.parametrize("kind", [Distcc, Icecream])
def test_guarded_workers_lose_nothing_and_one_may_die_and_come_back(new_farm, new_project, kind):
    farm = new_farm(kind)
    farm.start()
    sources = Sources(new_project(), farm)
    sources.start().finish().assert_succeeded()
    sources.assert_as_if_built_locally()
    assert sum(map(farm.jobs_done, farm.workers)) == 12
    names = names_in_reports(farm, 12)
    if kind is Distcc:
        assert names == sorted(sources.names)
    else:
        assert all(re.fullmatch(r"icecream job \d+", name) for name in names), names

    build = sources.start()
    victim = wait_for(lambda: next(filter(is_compiling, farm.workers), None), "a compile")
    victim.die()
    victim.start()
    build.finish().assert_succeeded()
    sources.assert_as_if_built_locally()

    victim.wait_until_ready()
    only_it = {"ICECC_PREFERRED_HOST": victim.host.name, "DISTCC_HOSTS": victim.host.address}
    sources.start(**only_it).finish().assert_succeeded()
    sources.assert_as_if_built_locally()
    assert farm.jobs_done(victim) >= 12
    assert farm.kills() == 0
    for worker in farm.workers:
        worker.process.terminate()
    for worker in farm.workers:
        assert worker.process.wait(60) == 0
        assert not worker.limit.pids()
        assert "warning" not in worker.said()
    assert "memory peaked" in victim.said()


@pytest.mark.parametrize(
    ("kind", "compiler"),
    [
        (Distcc, "g++"),
        (Distcc, "clang++"),
        pytest.param(Icecream, "clang++", marks=pytest.mark.slow),
    ],
)
def test_a_worker_learns_jobs_by_their_source(new_farm, new_project, need, kind, compiler):
    need(compiler)
    farm = new_farm(kind, workers=1, limit=1024)
    farm.start(options=["--explain"])
    (worker,) = farm.workers
    sources = Sources(new_project(), farm, 1, 1500, compiler, name='src/grüß "du" {}.cc')
    for times in (1, 2):
        sources.start().finish().assert_succeeded()
        assert names_in_reports(farm, times) == sources.names * times
    first, second = re.findall(r"start (.*): expects .* \((.*)\);", worker.said())
    assert first == (sources.names[0], "a first guess")
    assert second == (sources.names[0], "learned")
    assert f"\n{sources.names[0]} peak=" in worker.report("--profile", "-")


@pytest.mark.parametrize("kind", [Distcc, pytest.param(Icecream, marks=pytest.mark.slow)])
def test_a_worker_spills_a_job_that_is_larger_than_it(new_farm, new_project, kind):
    farm = new_farm(kind, workers=1, limit=220)
    farm.start()
    (worker,) = farm.workers
    sources = Sources(new_project(), farm, 1, depth=1500)
    sources.start().finish().assert_succeeded()
    sources.assert_as_if_built_locally()
    assert (farm.jobs_done(worker), farm.kills()) == (1, 0)
    assert "spilling" in worker.said()


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_the_client_is_governed_when_it_falls_back(new_farm, new_project, headroom, tool):
    farm = new_farm(Distcc)  # No worker is started.
    project = new_project(260)
    sources = Sources(project, farm, count=8)
    guarded_make = (headroom, "run", "--", "make", "-j64")
    outcome = sources.start(*(guarded_make if tool == "make" else ())).finish()
    outcome.assert_succeeded()
    sources.assert_as_if_built_locally()
    assert outcome.log.count("running locally instead") == 8
    assert project.limit.oom_kills() == 0
    assert "memory peaked" in outcome.log
    assert "rerun" not in outcome.log, outcome


def test_the_client_is_governed_while_it_preprocesses(new_farm, new_project):
    farm = new_farm(Distcc, limit=1024)
    farm.start()
    project = new_project(200)
    sources = Sources(project, farm)
    # Macros that double each other take the preprocessor some 45 MiB, and leave no text.
    macros = "".join(f"#define M{i + 1}(x) M{i}(x + x)\n" for i in range(17))
    for name in sources.names:
        (project / name).write_text(f"#define M0(x) x\n{macros}#if M17(1)\nint NAME;\n#endif\n")
    outcome = sources.start().finish()
    outcome.assert_succeeded()
    assert sum(map(farm.jobs_done, farm.workers)) == 12
    assert project.limit.oom_kills() == 0
    assert "rerun" not in outcome.log, outcome
