"""Long runs: many random builds, and real CUDA in little memory."""

import random
import subprocess
from pathlib import Path

import pytest

from support.cgroups import Cgroup
from support.projects import hog_command

pytestmark = pytest.mark.slow

LOPSIDED = Path(__file__).parents[1] / "workloads" / "lopsided"


def add_random_jobs(project, rng, limit):
    """A few jobs of up to nearly the limit among small ones, with some dependencies."""
    sizes = [rng.uniform(0.15, 1) * (limit - 24) for _ in range(rng.randint(2, 7))]
    sizes += [rng.expovariate(1 / 4) % 32 for _ in range(rng.choice([0, 10, 30, 100]))]
    rng.shuffle(sizes)
    for i, size in enumerate(sizes):
        command = hog_command(
            f"{i}.o",
            tool=rng.choice(["g++", "g++", "g++", "hog"]),
            size=round(size),
            rate=rng.choice([400, 1000, 2048]),
            delay=round(rng.choice([0, 0, rng.uniform(0, 0.1)]), 3),
            hold=round(rng.uniform(0, 0.1), 3),
            partial=True,
        )
        inputs = rng.choice(project.outputs) if i and rng.random() < 0.2 else ""
        project.edge(f"{i}.o", command, inputs)


def test_two_hundred_random_builds_that_fit_at_j1_all_finish(new_project, cgroup, tmp_path):
    parent = cgroup(None)
    harmed = {}
    for seed in range(200):
        rng = random.Random(seed)
        mib = rng.choice([128, 192, 256, 384, 512])
        with Cgroup(mib, parent) as limit:
            project = new_project(limit)
            add_random_jobs(project, rng, mib)
            jobs = f"-j{rng.choice([2, 4, 16, 64, 256])}"
            outcome = project.build(jobs, env={"XDG_CACHE_HOME": str(tmp_path / f"cache{seed}")})
            assert {(project / name).read_text() for name in project.outputs} == {"complete\n"}
            if limit.oom_kills():
                harmed[seed] = outcome
    print(f"seeds with a kernel kill: {list(harmed)}")
    assert len(harmed) <= 2, list(harmed)


def test_the_cuda_files_build_in_700_mib_where_stock_fails_at_j1(new_project, stock, need):
    need("nvcc", "cmake")
    project = new_project(700)
    configure = ["cmake", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={project.ninja}", LOPSIDED]
    done = subprocess.run(configure, cwd=project.directory, capture_output=True, check=False)
    if b"Eigen3" in done.stderr:
        pytest.skip("Eigen is missing (Debian's libeigen3-dev)")
    assert done.returncode == 0, done.stderr
    objects = [f"CMakeFiles/app.dir/cuda/{cu.name}.o" for cu in sorted(LOPSIDED.glob("cuda/*.cu"))]

    assert project.finish_unless_thrashing(project.spawn([stock, "-j1", *objects])).status != 0
    project.limit.kill_all()
    for name in objects:
        (project / name).unlink(missing_ok=True)
    outcome = project.spawn([project.ninja, "-j64", "-d", "memory", *objects]).finish(patience=1200)
    outcome.assert_succeeded()
    assert all((project / name).exists() for name in objects)


@pytest.mark.parametrize(
    ("compiler", "env", "remedy"),
    [
        ("nvcc", {"NVCC_APPEND_FLAGS": "--threads 4"}, "narrowed to"),
        ("nvcc", {"NVCC_PREPEND_FLAGS": "--threads 4"}, "narrowed to"),
        ("nvcc --options-file options", {}, "narrowed to"),
        ("nvcc -t0", {}, "narrowed to"),
        ("./wrapper", {}, "memory: divide"),  # Its threads cannot be seen before it runs.
    ],
    ids=["append", "prepend", "options file", "t0", "wrapper"],
)
def test_the_cuda_files_build_in_900_mib_wherever_their_threads_are_set(
    new_project, need, compiler, env, remedy
):
    need("nvcc")
    project = new_project(900)
    (project / "options").write_text("--threads 4\n")
    (project / "wrapper").write_text('#!/bin/sh\nexec nvcc --threads 4 "$@"\n')
    (project / "wrapper").chmod(0o755)
    targets = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (80, 86, 90))
    for source in sorted(LOPSIDED.glob("cuda/*.cu")):
        output = f"{source.stem}.o"
        project.edge(output, f"{compiler} -std=c++17 {targets} -c {source} -o {output}")
    outcome = project.start(env=env).finish(patience=1800)
    outcome.assert_succeeded()
    assert all((project / name).exists() for name in project.outputs)
    assert remedy in outcome.log, outcome
    print(outcome.text, f"kernel kills: {project.limit.oom_kills()}")
