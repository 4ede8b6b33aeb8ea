"""A CUDA file that fits only with fewer threads is built, wherever its threads were set."""

import os
import subprocess

import pytest

TARGETS = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (80, 90))
NVCC = f"nvcc {TARGETS} -c a.cu -o a.o"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_disk")]


@pytest.fixture
def project(new_project, need):
    """With the saboteur's weight, its limit holds one cicc and not two."""
    need("nvcc")
    project = new_project(420)
    (project / "a.cu").write_text("__global__ void Twice(float* x) { *x *= 2; }\n")
    # Once outside the limit, so that the compilers' code is cached at another's expense.
    subprocess.run(["nvcc", "-c", "a.cu", "-o", "/dev/null"], cwd=project.directory, check=True)
    return project


@pytest.mark.parametrize(
    ("command", "env"),
    [
        pytest.param(NVCC, {"NVCC_APPEND_FLAGS": "--threads 4"}, id="append"),
        pytest.param(NVCC, {"NVCC_PREPEND_FLAGS": "--threads 4"}, id="prepend"),
        pytest.param(f"{NVCC} --options-file options", {}, id="file"),
        pytest.param(f"{NVCC} -t0", {}, id="all"),
        pytest.param("sh wrapper", {}, id="script"),
    ],
)
def test_it_is_narrowed(project, sabotage, command, env):
    if "-t0" in command and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("with one core there is nothing to narrow")
    (project / "options").write_text("--threads 4\n")
    (project / "wrapper").write_text(f"{NVCC} --threads 4\n")
    # A wrong declaration, or else it could foresee the need for fewer threads.
    project.edge("a.o", f"{sabotage('cicc', 'heavy')} {command}", ninja_memory="100M")
    outcome = project.build(env=env)
    assert "thread" in outcome.reruns("a.o")[-1], outcome
    assert "redefinition" not in outcome.text


def test_what_was_built_narrowed_is_a_hit_in_ccache(project, sabotage, need):
    need("ccache")
    command = "ccache nvcc -c a.cu -o a.o"
    env = {
        "NVCC_APPEND_FLAGS": f"{TARGETS} --threads 4",
        "CCACHE_DIR": str(project / "cache"),
        "CCACHE_NODIRECT": "1",  # It is the other mode that hashes warnings.
    }
    project.edge("a.o", f"{sabotage('cicc', 'heavy')} {command}", ninja_memory="100M")
    outcome = project.build(env=env)
    assert "thread" in outcome.reruns("a.o")[-1], outcome
    again = f"{command} && ccache --print-stats"
    stats = subprocess.check_output(again, shell=True, cwd=project.directory, env=os.environ | env)
    assert b"preprocessed_cache_hit\t1\n" in stats
