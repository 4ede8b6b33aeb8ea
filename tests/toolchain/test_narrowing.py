"""Real tools, narrowed: they do less at once, and write the same bytes."""

import shutil
import subprocess
from pathlib import Path

import pytest

NOT_NARROWED = 99
TARGETS = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (80, 86, 90))
# Otherwise a pid gets into the object, by way of a temporary file's name.
NVCC = f"nvcc --objdir-as-tempdir {TARGETS} -c a.cu -o out"


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is missing")


def shell(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.cu").write_text("__global__ void Twice(float* x) { *x *= 2; }\n")
    Path("m.c").write_text("int f(int), g(int); int main(int n) { return f(n) + g(n); }\n")
    for name in "fg":
        body = "{ static volatile int y; return y += x; }"
        Path(f"{name}.c").write_text(f"__attribute__((noinline)) int {name}(int x) {body}\n")


@pytest.fixture
def probe(ninja):
    def run(threads, command, status=0):
        line = [ninja.with_name("toolchain_probe"), str(threads), command]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        assert done.returncode == status, done
        return done.stdout

    return run


@pytest.fixture
def most_at_once():
    """Makes `./count PROGRAM...`, and tells how many of those ran together since it last told."""
    Path("running").mkdir()
    script("count", 'cd running; touch $$; sleep 0.3; ls | wc -l >>../counts; rm $$; cd ..; "$@"')

    def most():
        counts = Path("counts").read_text().split()
        Path("counts").unlink()
        return max(map(int, counts))

    return most


def take_output():
    output = Path("out").read_bytes()
    Path("out").unlink()
    return output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "variables"),
    [
        (f"{NVCC} --threads 3", {}),
        (f"{NVCC} -t0", {}),
        (NVCC, {"NVCC_APPEND_FLAGS": "--threads 3"}),
        (NVCC, {"NVCC_PREPEND_FLAGS": "-t3"}),
        (f"export NVCC_APPEND_FLAGS='-t 3'; {NVCC} -t1", {}),
        (f"{NVCC} --options-file options", {}),
        (f"NVCC_APPEND_FLAGS=-optf=options {NVCC}", {}),
        ("sh wrapper", {"SAW_NVCC": "1"}),
    ],
    ids=["argument", "all", "append", "prepend", "export", "file", "file in a variable", "script"],
)
def test_nvcc(probe, most_at_once, monkeypatch, command, variables):
    need("nvcc", "g++")
    Path("options").write_text("--threads 3\n")
    Path("wrapper").write_text(f"{NVCC} -t3\n")
    script("g++", 'exec ./count g++ "$@"')
    for name, value in {**variables, "NVCC_CCBIN": str(Path("g++").absolute())}.items():
        monkeypatch.setenv(name, value)
    assert probe(0, command) in ("nvcc cuda,3,1", "sh wrapper,1,0")
    shell(command)
    assert most_at_once() > 1
    wide = take_output()
    assert probe(1, command) == ""
    assert most_at_once() == 1
    assert take_output() == wide


def test_nvcc_under_ccache(probe, monkeypatch):
    need("nvcc", "ccache")
    monkeypatch.setenv("CCACHE_DIR", "cache")
    monkeypatch.setenv("CCACHE_NODIRECT", "1")  # It is the other mode that hashes warnings.
    command = "ccache nvcc -c a.cu -o out"
    probe(1, f"{command} --threads 4", NOT_NARROWED)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--threads 4")
    probe(1, command)
    assert shell(command) == ""
    assert "preprocessed_cache_hit\t1\n" in shell("ccache --print-stats")


@pytest.mark.parametrize(
    ("mode", "threads", "most", "jobserver"),
    [("8", 1, 1, False), ("8", 2, 1, True), ("auto", 1, 1, True), ("auto", 2, 2, True)],
)
def test_gcc_lto(probe, most_at_once, ninja, mode, threads, most, jobserver):
    need("gcc", "make")
    flags = f"-O2 -g -frecord-gcc-switches -flto={mode} -flto-partition=1to1"
    shell(f"gcc {flags} -c m.c f.c g.c")
    command = f"gcc {flags} -B. m.o f.o g.o -o out"
    script("lto1", f'exec ./count {shell("gcc -print-prog-name=lto1").strip()} "$@"')
    assert probe(0, command) == "gcc lto link,8,1"

    def run(line):
        Path("Makefile").write_text(f"all:\n\t+@{line}\n")
        return shell("make -j8" if jobserver else line)

    run(command)
    assert most_at_once() > most
    wide = take_output()
    assert run(f"{ninja.with_name('toolchain_probe')} {threads} '{command}'") == ""
    assert most_at_once() == most
    assert take_output() == wide


def test_a_cc_that_is_clang_survives_being_taken_for_gcc(probe):
    need("clang", "ld.lld")
    Path("cc").symlink_to(shutil.which("clang"))
    command = "./cc -w -flto=auto -fuse-ld=lld m.c f.c g.c -o out"
    shell(command)
    wide = take_output()
    assert probe(2, command) == ""
    assert take_output() == wide


@pytest.mark.parametrize(
    ("linker", "option"),
    [("lld", ""), ("lld", "-Wl,--thinlto-jobs=3"), ("lld", "@options"), ("gold", "-flto-jobs=3")],
)
def test_thin_lto(probe, linker, option):
    need("clang", f"ld.{linker}", "strace")
    if not option and len(set(shell("lscpu -p=core | grep -v '#'").split())) == 1:
        pytest.skip("with one core there is nothing to narrow")
    Path("options").write_text("-Wl,--thinlto-jobs=3\n")
    shell("clang -w -O2 -g -flto=thin -c m.c f.c g.c")
    command = f"clang -O2 -flto=thin -fuse-ld={linker} {option} m.o f.o g.o -o out"
    # Each backend saves its result from the thread that it ran on.
    command += " -Wl,-plugin-opt=save-temps"
    trace = "strace -f -qq -e trace=openat -o trace"
    Path("traced").mkdir()
    script("traced/clang", f'exec {trace} clang "$@"')

    def backends():
        lines = Path("trace").read_text().splitlines()
        return len({line.split()[0] for line in lines if ".o.4.opt.bc" in line})

    shell(f"traced/{command}")
    assert backends() > 1
    wide = take_output()
    assert probe(1, f"traced/{command}") == ""
    assert backends() == 1
    assert take_output() == wide
