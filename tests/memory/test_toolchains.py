"""How real compilers report dying, and failures that only look like that."""

import os
import re
import signal
import subprocess

import pytest

from support.projects import hog_command

NVCC_TARGETS = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (80, 90))
GERMAN = "LC_ALL=C.UTF-8 LANGUAGE=de"
slow = pytest.mark.slow
pytestmark = pytest.mark.usefixtures("without_disk")


def with_sources(project):
    (project / "a.cc").write_text("int main() { return 0; }\n")
    (project / "a.rs").write_text("fn main() {}\n")
    (project / "a.cu").write_text("__global__ void Twice(float* x) { *x *= 2; }\n")
    return project


@pytest.mark.parametrize(
    ("programs", "victim", "command"),
    [
        ("g++", "cc1plus", "g++ -c a.cc"),
        ("g++", "as", "g++ -c a.cc"),
        ("g++", "cc1plus", f"{GERMAN} g++ -c a.cc"),
        ("g++", "cc1plus", "g++ -c a.cc 2>/dev/null"),
        ("g++", "ld", "g++ a.cc"),
        ("g++ ld.lld", "ld.lld", "g++ -fuse-ld=lld a.cc"),
        ("g++", "lto1", "g++ -flto a.cc"),
        ("g++ make", "cc1plus", "make -s a"),
        ("clang++", "clang++", "clang++ -c a.cc"),
        ("clang++", "ld", "clang++ a.cc"),
        ("ccache g++", "as", "ccache g++ -c a.cc"),
        ("ccache clang++", "clang++", "CCACHE_DEPEND=1 ccache clang++ -MD -c a.cc"),
        ("rustc", "rustc", "rustc --emit=obj a.rs"),
        pytest.param("nvcc", "cicc", "nvcc -c a.cu", marks=slow),
        pytest.param("nvcc", "ptxas", f"nvcc --threads 2 {NVCC_TARGETS} -c a.cu", marks=slow),
    ],
)
def test_a_kernel_kill_is_known_in_any_guise(
    new_project, stock, need, sabotage, programs, victim, command
):
    need(*programs.split())
    project = with_sources(new_project(1000 if "nvcc" in command else 200))
    output, flag = ("a", "") if "make" in command else ("out", "-o out")
    project.edge(output, f"CCACHE_DIR=ccache {sabotage(victim, 'oom')} {command} {flag}")
    project.edge("neighbour", hog_command("neighbour", hold=0.1))
    project.assert_stock_fails(stock)
    outcome = project.build()
    (line,) = outcome.reruns(output)
    assert "memory" in line
    assert project.limit.oom_kills() >= 2


@pytest.mark.parametrize(
    ("victim", "command"),
    [("cc1plus", "g++ -c a.cc"), ("ld", "g++ a.cc"), ("ld", "clang++ a.cc")],
)
def test_a_kill_that_the_kernel_did_not_count_is_known_by_its_message(
    new_project, need, sabotage, victim, command
):
    need(command.split()[0])
    project = with_sources(new_project())
    project.edge("out", f"{sabotage(victim, signal.SIGKILL.value)} {command} -o out")
    (line,) = project.build().reruns("out")
    assert "memory" not in line


@pytest.mark.parametrize(
    ("victim", "command"),
    [("cc1plus", "g++ -c a.cc"), pytest.param("cicc", "nvcc -c a.cu", marks=slow)],
)
def test_a_crash_in_a_crowd_gets_one_rerun(new_project, stock, need, sabotage, victim, command):
    need(command.split()[0])

    def crashing(deaths, company):
        project = with_sources(new_project()).jobs(company, until="death-0")
        project.edge("out", f"{sabotage(victim, signal.SIGSEGV.value, deaths)} {command} -o out")
        return project

    project = crashing(deaths=1, company=2)
    project.assert_stock_fails(stock, saying="Segmentation fault")
    assert len(project.build().reruns("out")) == 1

    for company, attempts in ((2, 2), (0, 1)):
        project = crashing(deaths=9, company=company)
        outcome = project.run()
        assert len(list(project.directory.glob("death-*"))) == attempts, outcome
        assert "Segmentation fault" in outcome.text
        assert "out of memory" not in outcome.text and "does not fit" not in outcome.text


@pytest.mark.parametrize(
    ("source", "command"),
    [
        ('#include "absent.h"', "g++ -c a.cc -o out"),
        ('#error "out of memory: Killed"', "g++ -c a.cc -o out"),
        ('int x = "virtual memory exhausted: Cannot allocate memory";', "g++ -c a.cc -o out"),
        ("int x;", "g++ -S a.cc -o /dev/full"),
        ("int x;", "timeout -s KILL 0.2 sleep 60"),
        ("int x;", "ulimit -v 60000; tools/g++ --size 100"),
        pytest.param('#include "absent.h"', "nvcc -t4 -x cu -c a.cc -o out", marks=slow),
    ],
    ids=["header", "quote", "quoted source", "full disk", "timeout", "ulimit", "nvcc header"],
)
def test_a_plain_failure_runs_once_and_prints_what_stock_prints(
    new_project, stock, need, source, command
):
    need("g++", command.split()[0].replace("ulimit", "sh"))
    project = new_project()
    (project / "a.cc").write_text(source + "\n")
    project.edge("out", f"echo ran >>count; {command}")
    expected = project.assert_stock_fails(stock, saying="FAILED: ")
    outcome = project.run()
    assert (project / "count").read_text() == "ran\n"
    assert (outcome.status, outcome.text) == (expected.status, expected.text)


@pytest.mark.parametrize(
    "script", ["timeout -s KILL 0.1 sleep 60", "ulimit -v 60000; tools/g++ --size 100"]
)
def test_a_look_alike_inside_a_script_gets_one_rerun_and_no_blame_on_the_limit(new_project, script):
    project = new_project().jobs(2, hold=0.2)
    (project / "step.sh").write_text(f"echo ran >>count\n{script}\n")
    project.edge("out", "sh step.sh")
    outcome = project.run()
    assert "FAILED:" in outcome.text
    assert len((project / "count").read_text().split()) <= 2
    assert "out of memory" not in outcome.text and "does not fit" not in outcome.text


def test_an_error_beside_a_kernel_kill_is_still_an_error(new_project, need):
    need("g++")
    project = new_project(200)
    (project / "a.cc").write_text('#include "absent.h"\n')
    project.edge("out", "sh -c 'tools/hog --size 300; :' 2>&-; g++ -c a.cc")
    outcome = project.run()
    assert project.limit.oom_kills() == 1
    assert "absent.h" in outcome.text
    assert "again" not in outcome.text


@pytest.mark.parametrize(
    "death",
    ["kill -TERM $$", "echo 'virtual memory exhausted: Cannot allocate memory'; exit 1"],
    ids=["SIGTERM", "failed allocation"],
)
def test_other_deaths_count_while_memory_is_short(new_project, stock, death):
    project = new_project(300)
    fill = "tools/hog --size 265 --rate 1000 --hold 0.3"
    script = f"if mkdir died 2>&-; then {fill} --mark full --until never & "
    script += f"until [ -e full ]; do sleep 0.1; done; sleep 0.3; kill $!; {death}; fi; touch out"
    project.edge("out", script)
    project.edge("neighbour", hog_command("neighbour", until="died"))
    project.assert_stock_fails(stock, saying="interrupted" if "TERM" in death else "exhausted")
    assert len(project.build().reruns("out")) == 1


def test_gcc_speaks_german_here(need):
    """Or else the German row above shows nothing."""
    need("g++")
    done = subprocess.run(f"{GERMAN} g++", shell=True, capture_output=True, text=True, check=False)
    if "no input files" in done.stderr:
        pytest.skip("gcc's translations are missing (Debian's gcc-N-locales)")
    assert "Eingabedateien" in done.stderr


def test_nvcc_that_cannot_fit_gets_fewer_threads_and_so_do_its_siblings(
    new_project, stock, need, sabotage
):
    need("nvcc")
    project = with_sources(new_project(420))
    (project / "tmp").mkdir()
    (project / "a.cu").write_text("__global__ void Scale(float* x) { *x *= FACTOR; }\n")
    for name, order in (("a.o", ""), ("b.o", "|| a.o")):
        command = f"{sabotage('cicc', 'heavy')} nvcc --threads 4 {NVCC_TARGETS} -c a.cu -o {name}"
        # A wrong declaration, or else it would foresee the need for fewer threads.
        project.edge(name, command, order, ninja_memory="100M")
    env = {"NVCC_APPEND_FLAGS": "-DFACTOR=2"}  # It does not compile without the user's flags.
    # Once outside the limit, so that the compilers' code is cached at another's expense.
    warm_up = ["nvcc", "-c", "a.cu", "-o", "/dev/null"]
    subprocess.run(warm_up, cwd=project.directory, env={**os.environ, **env}, check=True)
    project.assert_stock_fails(stock, "-j1", env=env)

    outcome = project.build(env={**env, "TMPDIR": str(project / "tmp")})
    assert "redefinition" not in outcome.text
    assert "--threads" in outcome.reruns("a.o")[-1], outcome
    assert re.search("start b.o: .*, narrowed to 1 thread;", outcome.log), outcome
    assert list((project / "tmp").iterdir()) == []
    assert "no work to do" in project.run_stock(stock).text

    project.text = project.text.replace("  ninja_memory = 100M\n", "")
    project.outputs = ["a.o"]
    project.clean()
    assert "again" not in project.build_unharmed(env=env).text
