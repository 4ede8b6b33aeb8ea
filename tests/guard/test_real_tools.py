"""Real build tools finish in limits that kill them unguarded, with a roomy run's results."""

import hashlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from support.cgroups import Cgroup
from support.namespaces import with_the_limit_hidden
from support.projects import Build, wait_for

slow = pytest.mark.slow
NOBODY = 65534


def type_tree(name, depth):
    """C++ that takes about 60 MiB to compile at depth 13, and twice that at each further one."""
    return f"""
        template <int D, long K> struct T {{
          static constexpr long v = T<D - 1, 3 * K>::v ^ (T<D - 1, 3 * K + 1>::v + D);
        }};
        template <long K> struct T<0, K> {{ static constexpr long v = K % 11; }};
        long {name}() {{ return T<{depth}, 1>::v; }}
        """


SOURCES = {f"f{i}.cc": type_tree(f"f{i}", 14) for i in range(6)}
MAKEFILE = f"all: {' '.join(name.replace('.cc', '.o') for name in SOURCES)}\n"


@dataclass
class Tool:
    programs: str
    limit: int
    command: str
    outputs: str
    files: dict = field(default_factory=dict)


def cargo():
    names = [f"c{i}" for i in range(5)]
    files = {"Cargo.toml": f'[workspace]\nmembers = {names}\nresolver = "2"\n'}
    for name in names:
        files[f"{name}/Cargo.toml"] = f'[package]\nname = "{name}"\nversion = "0.1.0"\n'
        files[f"{name}/src/lib.rs"] = "".join(
            f"#[derive(Debug, Clone, PartialOrd, PartialEq, Hash)] pub struct S{n}(String, u8);\n"
            for n in range(500)
        )
    return Tool("cargo", 256, "CARGO_INCREMENTAL=0 cargo build --offline -j8", "**/*.rlib", files)


def go():
    body = "{ s := 0; for i, v := range x { if v > i { s += v } else { s -= x[i/2] } }; return s }"
    files = {"go.mod": "module m\n"}
    for i in range(5):
        functions = "".join(f"func F{n}(x []int) int {body}\n" for n in range(5000))
        files[f"p{i}/a.go"] = f"package p{i}\n{functions}"
    script = "GOCACHE=$PWD/cache go list -p 8 -export -f '{{.Export}}' ./... | xargs cat >all.a"
    return Tool("go", 256, f"{script} && [ $(grep -ac __.PKGDEF all.a) = 5 ]", "all.a", files)


def bazel():
    rules = "".join(
        f'genrule(name="g{i}", srcs=["{name}"], outs=["{i}.o"], cmd="g++ -c $< -o $@")\n'
        for i, name in enumerate(SOURCES)
    )
    room = "--local_resources=cpu=8 --local_resources=memory=9999"
    start = "bazel --output_user_root=$PWD/../root --host_jvm_args=-Xmx200m"
    script = f"{start} build --noenable_bzlmod --jobs=8 {room} //:all"
    copy = f"{script} && cp bazel-bin/*.o . ; status=$?; {start} shutdown; exit $status"
    return Tool("bazel g++", 600, copy, "*.o", {**SOURCES, "WORKSPACE": "", "BUILD": rules})


def debian_package():
    files = {
        **SOURCES,
        "Makefile": f"{MAKEFILE}clean:\n",
        "debian/changelog": "trees (1) unstable; urgency=low\n\n  * One.\n\n"
        " -- A Test <test@localhost>  Thu, 01 Jan 2026 00:00:00 +0000\n",
        "debian/control": "Source: trees\nMaintainer: A Test <test@localhost>\n"
        "Build-Depends: debhelper-compat (= 13)\n\n"
        "Package: trees\nArchitecture: any\nDescription: p\n",
        "debian/install": "*.o usr/lib/p\n",
        "debian/rules": "#!/usr/bin/make -f\n%:\n\tdh $@\n",
    }
    files = {f"p/{name}": text for name, text in files.items()}
    script = "cd p && chmod +x debian/rules && dpkg-buildpackage -b -uc -us -j8"
    return Tool("dpkg-buildpackage dh fakeroot", 300, script, "trees_1_*.deb", files)


PYTEST_FILE = """
import hashlib, pytest
@pytest.mark.parametrize("n", range(8))
def test_large(n):
    data = [bytes([n]) * 100_000 for _ in range(1500)]
    with open(f"{n}.sum", "w") as out:
        digests = b"".join(hashlib.sha256(d).digest() for d in data)
        print(hashlib.sha256(digests).hexdigest(), file=out)
"""

TOOLS = {
    "make": Tool("make g++", 300, "make -j", "*.o", {**SOURCES, "Makefile": MAKEFILE}),
    "cargo": cargo(),
    "scons": Tool(
        "scons g++", 300, "scons -j8", "*.o", {**SOURCES, "SConstruct": "Object(Glob('*.cc'))"}
    ),
    "go": go(),
    "bazel": bazel(),
    "dpkg-buildpackage": debian_package(),
    "pytest": Tool(
        "", 400, f"{sys.executable} -m pytest -n4 test_a.py", "*.sum", {"test_a.py": PYTEST_FILE}
    ),
}


def write_files(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def digests(folder, pattern):
    found = (path for path in folder.glob(pattern) if path.is_file())
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in found}


@pytest.mark.parametrize(
    "name", [name if name == "make" else pytest.param(name, marks=slow) for name in TOOLS]
)
def test_a_real_tool_finishes_where_it_is_killed_unguarded(name, headroom, need, cgroup, cleanup):
    tool = TOOLS[name]
    need(*tool.programs.split())
    # Another user must be able to reach the folder, and the program.
    top = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    top.chmod(0o755)
    guard = [shutil.copy(headroom, top / "headroom"), "run", "--"]
    as_user = []
    if name == "dpkg-buildpackage" and os.geteuid() == 0:
        as_user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def build(mib, prefix):
        folder = top / "build"
        subprocess.run(["rm", "-rf", top / "root"], check=True)
        write_files(folder, tool.files)
        if as_user:
            subprocess.run(["chown", "-R", str(NOBODY), folder], check=True)
        limit = cgroup(mib)
        command = limit.wrap([*as_user, *prefix, "sh", "-c", tool.command])
        running = Build(command, folder, {"XDG_CACHE_HOME": str(folder / ".cache")})
        while running.process.poll() is None and not prefix and not limit.oom_kills():
            time.sleep(0.05)
        outcome = running.finish(patience=600 if prefix else 0)
        wait_for(lambda: limit.kill_all() or not limit.pids(), "its processes to end")
        return outcome, limit.oom_kills(), digests(folder, tool.outputs)

    roomy, _, expected = build(8192, [])
    assert roomy.status == 0 and expected, roomy
    assert build(tool.limit, [])[1] > 0
    outcome, kills, found = build(tool.limit, guard)
    print(outcome.log[-600:])
    assert (outcome.status, kills, found) == (0, 0, expected), outcome


@pytest.mark.parametrize("builds", [4, pytest.param(100, marks=slow)])
def test_builds_of_real_compilers_in_tight_limits_lose_no_process(
    builds, headroom, need, cgroup, tmp_path
):
    """Every other one has its limit hidden, and two in four have every core kept busy."""
    need("make", "g++", "clang++", "setpriv")
    parent = cgroup(None)
    folder = tmp_path / "build"
    for seed in range(builds):
        dice = random.Random(seed)
        depths = [14, 13, 13] + [dice.choice([9, 11, 12]) for _ in range(dice.randint(3, 12))]
        dice.shuffle(depths)
        files = {f"f{i}.cc": type_tree(f"f{i}", depth) for i, depth in enumerate(depths)}
        objects = " ".join(name.replace(".cc", ".o") for name in files)
        write_files(folder, {**files, "Makefile": f"all: {objects}\n"})
        is_hidden, is_busy = seed % 2, seed % 4 >= 2
        under = with_the_limit_hidden() if is_hidden else []
        if os.geteuid() == 0:  # As in Docker, where root has no real-time priority.
            under += ["setpriv", "--bounding-set=-sys_nice"]
        make = ["make", dice.choice(["-j", "-j8"]), f"CXX={dice.choice(['g++', 'clang++'])}"]
        spinners = [
            subprocess.Popen(["sh", "-c", "while :; do :; done"])
            for _ in range(len(os.sched_getaffinity(0)) * is_busy)
        ]
        try:
            with Cgroup(dice.randint(140, 200) + 40 * is_hidden, parent) as limit:
                command = limit.wrap([*under, headroom, "run", "--explain", "--", *make])
                env = {"XDG_CACHE_HOME": str(tmp_path / f"cache{seed}")}
                outcome = Build(command, folder, env).finish(patience=300)
                kills = limit.oom_kills()
        finally:
            for spinner in spinners:
                spinner.kill()
                spinner.wait()
        print(
            seed, make, "hidden" * is_hidden, "busy" * is_busy, kills, outcome.log.count(" park ")
        )
        # Under a hidden limit the kernel takes the fuse, and make would fail for any other.
        assert outcome.status == 0 and (is_hidden or kills == 0), f"seed {seed}: {outcome}"
        assert len(list(folder.glob("*.o"))) == len(files)
