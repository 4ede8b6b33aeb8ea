"""cgroup v2 and whole machines, on a real kernel under QEMU."""

import os
import subprocess
from pathlib import Path

import pytest

from support.guest import Guest
from support.projects import Manifest

LIMIT = "echo 128M >$leaf/memory.max"
GROUP = "echo 1 >$leaf/memory.oom.group"
HIDDEN = "echo 128M >$parent/memory.max"


def crowd(count=8):
    """Emulation slows ninja twentyfold, so these grow that much slower than a compiler."""
    return Manifest().jobs(count, understated=True, delay=0.2, size=36, rate=15, hold=0.4)


def thrashers():
    return Manifest().jobs(8, understated=True, delay=0.2, size=44, hold=0.2, text="/usr/lib/text")


@pytest.fixture(scope="module")
def everyday(tmp_path_factory, ninja, stock, hog):
    guest = Guest(tmp_path_factory.mktemp("guest"), ninja, stock, hog)
    guest.compare("kubernetes", crowd(), f"{LIMIT}; {GROUP}")
    guest.compare("wsl", thrashers())
    guest.compare("wsl_swap", thrashers(), "swapon /dev/vdb")
    return guest.run()


@pytest.fixture(scope="module")
def rarer(tmp_path_factory, ninja, stock, hog):
    guest = Guest(tmp_path_factory.mktemp("guest"), ninja, stock, hog)
    guest.compare("ancestor", crowd(), HIDDEN, view="shared")
    guest.compare("high", crowd(), "echo 128M >$leaf/memory.high")
    lower = f"(until [ -e runs.log ]; do sleep 0.05; done; {LIMIT}) &"
    guest.compare("falling", Manifest().jobs(8, size=36, rate=15, delay=1, hold=0.4), lower)
    fill = "enter shared $leaf fallocate -l 64M /dev/shm/filler"
    guest.compare("tmpfs", crowd(3), f"{LIMIT}; chmod 1777 /dev/shm; {fill}")
    guest.compare("hidden", crowd(16), HIDDEN)
    told = "env NINJA_MEMORY=90M ninja -j64 -d memory"
    guest.add("hidden_group", crowd(), f"{HIDDEN}; {GROUP}", command=told)

    huge = Manifest().jobs(1, size=150, rate=100)
    unspilled = "ninja -j64 -d memory --memory-spill=off"
    guest.add("huge_group", huge, f"{LIMIT}; {GROUP}", command=unspilled)
    guest.add("huge_high", huge, "echo 64M >$leaf/memory.high", command=unspilled)
    guest.add(
        "huge_machine",
        Manifest().jobs(1, size=400, rate=200, text="/usr/lib/text"),
        command=unspilled,
    )
    guest.add("lone_swap", huge, f"{LIMIT}; swapon /dev/vdb")
    isolate = f"{unspilled} --memory=100M --memory-isolate"
    guest.add("delegated", huge, "chown -R build $leaf", view="delegated", command=isolate)
    guest.add("read_only", crowd(2), command=isolate)
    return guest.run()


@pytest.fixture(scope="module")
def spilled(tmp_path_factory, ninja, stock, hog):
    guest = Guest(tmp_path_factory.mktemp("guest"), ninja, stock, hog)
    huge = Manifest().jobs(1, size=180, rate=30)
    guest.add("group", huge, f"{LIMIT}; {GROUP}")
    guest.add("high", huge, "echo 128M >$leaf/memory.high")
    guest.add("machine", Manifest().jobs(1, size=300, rate=60))
    return guest.run()


def assert_only_stock_fails(outcomes, name):
    outcomes[name].assert_succeeded()
    assert outcomes[name].oom_kills == 0, outcomes[name]
    stock = outcomes[f"stock_{name}"]
    assert stock.status != 0, stock
    assert stock.oom_kills > 0 or stock.stalled_ms > 5000, stock


def test_kubernetes_never_gets_to_kill_the_group(everyday):
    assert_only_stock_fails(everyday, "kubernetes")
    assert "FAILED" not in everyday["stock_kubernetes"].text  # It died with its jobs.


@pytest.mark.parametrize("name", ["wsl", "wsl_swap"])
def test_a_machine_without_a_limit_does_not_freeze(everyday, name):
    assert_only_stock_fails(everyday, name)
    assert everyday[name].built == 8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ancestor", "high", "falling", "tmpfs"])
def test_every_form_of_limit_is_found(rarer, name):
    assert_only_stock_fails(rarer, name)


@pytest.mark.slow
def test_a_hidden_limit_is_learned_from_the_first_kills(rarer):
    assert rarer["stock_hidden"].status != 0
    rarer["hidden"].assert_succeeded()
    after_first_wave = rarer["hidden"].log.partition(", alone;")[2]
    assert after_first_wave
    assert "memory: rerun" not in after_first_wave, rarer["hidden"]


@pytest.mark.slow
def test_a_hidden_limit_that_kills_the_group_needs_the_variable(rarer):
    rarer["hidden_group"].assert_succeeded()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source"),
    [("huge_group", "memory.max"), ("huge_high", "memory.high"), ("huge_machine", "this machine")],
)
def test_a_job_that_cannot_fit_is_explained(rarer, name, source):
    last_lines = "\n".join(rarer[name].text.splitlines()[-4:])
    assert "job0.o does not fit in memory" in last_lines, rarer[name]
    assert source in last_lines, rarer[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["group", "high", "machine"])
def test_a_compiler_that_cannot_fit_is_spilled(spilled, name):
    spilled[name].assert_succeeded()
    assert "was spilled to disk" in spilled[name].text, spilled[name]
    assert name == "machine" or spilled[name].oom_kills == 0, spilled[name]


ON_ARM = """
mkdir /sys/fs/cgroup/box && cd /tmp && echo 128M >/sys/fs/cgroup/box/memory.max
for seed in 0 1 2; do
  for way in park spill; do
    move_at_random $way $seed 25 "exec torture $seed 0" | xargs echo $way
  done
done
cat >build.ninja <<'END'
rule run
  command = hog --size $size --rate 15 --hold 0.2 -o $out
build a: run
  size = 70
build b: run
  size = 70
build c: run a b
  size = 150
END
echo 0 >/sys/fs/cgroup/box/cgroup.procs
ninja -j4 && cat a b c && grep oom_kill /sys/fs/cgroup/box/memory.events
"""


@pytest.mark.slow
def test_memory_moves_on_aarch64(tmp_path, stock, need):
    need("aarch64-linux-gnu-g++", "qemu-system-aarch64", "cmake")
    tests = Path(__file__).parents[1]
    cross = "-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"
    options = (
        "-DCMAKE_EXE_LINKER_FLAGS=-static -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_FLAGS_RELEASE=-O1"
    )
    script = f"""
        cmake -S {tests.parent} -B . -GNinja -DCMAKE_MAKE_PROGRAM={stock} {cross} {options}
        {stock} ninja
        compile="aarch64-linux-gnu-g++ -std=c++20 -O1 -static -pthread -I{tests.parent}/src"
        for name in hog torture move_at_random; do
          $compile {tests}/support/$name.cc src/libheadroom_platform.a src/*_base.a -o $name
        done"""
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    (tmp_path / "script").write_text(ON_ARM)
    programs = [f"--with {name}" for name in ("ninja", "hog", "torture", "move_at_random")]
    env = {**os.environ, "IN_VM_TIMEOUT": "900", "IN_VM_CPUS": "2"}
    env.pop("XDG_CACHE_HOME")  # The kernel is fetched once.
    command = f"{tests}/support/in-vm --arm64 {' '.join(programs)} script"
    said = subprocess.check_output(command.split(), cwd=tmp_path, env=env, text=True)
    assert said.count("park ok 25") == said.count("spill ok 25") == said.count("complete") == 3, (
        said
    )
    assert "was parked" in said and "was spilled" in said and "oom_kill 0" in said, said


@pytest.mark.slow
def test_a_lone_job_may_swap(rarer):
    rarer["lone_swap"].assert_succeeded()


@pytest.mark.slow
def test_isolation_works_in_a_delegated_cgroup_and_yields_in_a_read_only_one(rarer):
    if "without libcgroup" in rarer["delegated"].text:
        pytest.skip("built without libcgroup")
    assert "job0.o does not fit in memory" in rarer["delegated"].text, rarer["delegated"]
    assert rarer["delegated"].cgroups_left == 0
    rarer["read_only"].assert_succeeded()
    assert rarer["read_only"].text.count("warning") == 1
