"""Jobs that are larger than the memory, and finish with part of their heap on disk."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.projects import hog_command, process_state, wait_for

SUPPORT = Path(__file__).parents[1] / "support"
LIMIT = 96
SPILLING = r"ninja: a\.o needs .* MiB and the limit is 96 MiB \(.*\); spilling it to "
pytestmark = pytest.mark.usefixtures("real_disk")


@pytest.fixture(scope="session")
def heaps(tmp_path_factory, need):
    """support/heaps.c, under the name of a compiler."""
    need("gcc")
    program = tmp_path_factory.mktemp("heaps") / "clang"
    subprocess.run(["gcc", "-O1", "-pthread", SUPPORT / "heaps.c", "-o", program], check=True)
    return program


@pytest.fixture
def too_large(new_project, heaps):
    def make(way="blocks", mib=110, limit=LIMIT):
        project = new_project(limit)
        project.edge("a.o", f"{heaps} {way} {mib} a.o -c a.c -o a.o")
        return project

    return make


def known(project, mib=110):
    """The argument that spares a build from finding out."""
    (project / "sizes").write_text(f"# ninja memory profile v1\na.o peak={mib}MiB\n")
    return "--memory-profile=sizes"


def under_mount(options, folder, then="true"):
    """Runs a command with a file system of its own on `folder`, or skips the test."""
    folder.mkdir()
    under = ["unshare", "-m", "sh", "-c", f'mount {options} {folder} && {then} && exec "$@"', "-"]
    if subprocess.run([*under, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("cannot mount a file system here")
    return under


def test_it_is_learned_once_and_unlearned_when_there_is_room(too_large):
    project = too_large()
    first = project.build_unharmed()
    assert not first.reruns("a.o"), first
    assert re.search(SPILLING + re.escape(f"{project.directory}\n"), first.text), first
    size, enough = re.search(
        r"a\.o \((\d+) MiB\) was spilled to disk; a limit of (\d+) MiB would", first.text
    ).groups()
    assert 105 <= int(size) <= 140, first
    assert (project / "a.o").read_text() == f"spilled to {project.directory}\n"

    project.clean()
    second = project.build_unharmed()
    assert not second.reruns("a.o") and len(re.findall(SPILLING, second.text)) == 1, second

    project.clean()
    project.limit.set_limit(int(enough))
    assert "spill" not in project.build_unharmed().text
    assert (project / "a.o").read_text() == "not spilled\n"


def test_a_job_that_has_shrunk_is_not_said_to_have_been_spilled(too_large):
    project = too_large(mib=10)
    assert "was spilled" not in project.build_unharmed(known(project)).text


def test_a_build_that_fits_is_never_spilled(new_project, heaps):
    project = new_project(160)
    for i in range(4):
        # Together they do not fit, and what is declared or budgeted proves nothing.
        project.edge(
            f"{i}.o", f"{heaps} blocks 60 {i}.o -c a.c -o {i}.o", ninja_memory="1G" * (i < 1)
        )
    for arguments in [(), (), ("--memory=32M",)]:
        project.clean()
        project.build(*arguments)
        assert {(project / name).read_text() for name in project.outputs} == {"not spilled\n"}


@pytest.mark.parametrize("way", ["maps", "threads", "forks"])
def test_no_byte_is_lost(too_large, way):
    project = too_large(way)
    project.build_unharmed(known(project))
    assert (project / "a.o").read_text().startswith("spilled")


def test_other_jobs_are_not_spilled_and_go_parallel_again(too_large):
    project = too_large()
    for i in range(2):
        meet = {"mark": f"here{i}", "until": f"here{1 - i}"}
        project.edge(f"{i}.o", hog_command(f"{i}.o", **meet), "a.o")
    project.build_unharmed(known(project))


@pytest.mark.parametrize("variables", [{}, {"pool": "console"}], ids=["plain", "console"])
def test_any_program_is_spilled_even_a_static_one_in_a_script(new_project, need, variables):
    need("gcc")
    project = new_project(LIMIT)
    static = ["gcc", "-static", "-pthread", SUPPORT / "heaps.c", "-o", project / "generator"]
    subprocess.run(static, check=True)
    (project / "wrapper").write_text("env -i ./generator blocks 110 a\n")
    project.edge("a", "sh wrapper", **variables)
    project.build_unharmed()
    assert (project / "a").read_text().startswith("spilled")


@pytest.mark.parametrize(
    ("arguments", "env"), [(["--memory-spill=off"], {}), ([], {"NINJA_MEMORY_SPILL": " OFF "})]
)
def test_it_can_be_turned_off(too_large, arguments, env):
    outcome = too_large().run(*arguments, env=env)
    assert "a.o does not fit in memory, even alone" in outcome.text, outcome
    assert "spilling" not in outcome.text


def test_the_folder_can_be_chosen(too_large):
    project = too_large()
    (project / "my disk").mkdir()
    project.build(known(project), "--memory-spill=my disk/")
    assert (project / "a.o").read_text() == f"spilled to {project / 'my disk'}\n"
    assert not list((project / "my disk").iterdir())


def test_a_missing_folder_is_named(too_large):
    outcome = too_large().run("--memory-spill=/no/such/place")
    assert "spilled to disk: /no/such/place cannot be opened (No such file" in outcome.text, outcome


def test_a_tmpfs_is_no_disk(too_large):
    project = too_large()
    under = under_mount("-t tmpfs none", project / "ram")
    outcome = project.run("--memory-spill=ram", under=under)
    assert "ram is in memory, not on a disk" in outcome.text, outcome


@pytest.mark.parametrize(
    ("way", "disk", "message"),
    [
        (
            "blocks",
            "40M",
            r"could not be spilled to disk: .*small has \d+ MiB free, and \d+ MiB is",
        ),
        ("blocks", "160M", "spilling it failed: the disk is full"),
        ("threads", "160M", "spilling it failed: the disk is full"),
    ],
    ids=["beforehand", "on the way", "with threads"],
)
def test_a_full_disk_is_named(too_large, need, way, disk, message):
    need("mkfs.ext4")
    project = too_large(way, 400)
    subprocess.run(["mkfs.ext4", "-q", "-m0", project / "image", disk], check=True)
    under = under_mount(f"-o loop {project / 'image'}", project / "small")
    outcome = project.run("--memory-spill=small", under=under)
    assert outcome.status != 0 and not (project / "a.o").exists()
    assert re.search(message, "\n".join(outcome.text.splitlines()[-4:])), outcome


def test_a_tenth_of_the_disk_stays_free(too_large, need):
    need("mkfs.ext4")
    project = too_large("blocks", 700)
    subprocess.run(["mkfs.ext4", "-q", "-m0", project / "image", "600M"], check=True)
    watch = "{ while kill -0 $$; do stat -fc '%a %b' small; sleep 0.01; done >free 2>&- & }"
    under = under_mount(
        f"-o loop {project / 'image'}", project / "small", f"cd {project / ''} && {watch}"
    )
    outcome = project.run(known(project, 100), "--memory-spill=small", under=under)
    assert "but for the tenth that is kept free" in outcome.text, outcome
    seen = [map(int, line.split()) for line in (project / "free").read_text().splitlines()]
    assert 0.1 < min(free / blocks for free, blocks in seen) < 0.5


def test_a_runaway_is_ended_at_eight_times_the_memory(too_large):
    project = too_large("blocks", 2000, limit=64)
    outcome = project.run(known(project, 100))
    assert outcome.status != 0 and "8 times the memory on disk" in outcome.text, outcome


def test_an_overlay_on_a_tmpfs_is_no_disk(too_large):
    project = too_large()
    ram = project / "ram"
    overlay = f"-t overlay -o lowerdir={ram}/l,upperdir={ram}/u,workdir={ram}/w none {ram}/top"
    then = f"mkdir {ram}/l {ram}/u {ram}/w {ram}/top && mount {overlay}"
    outcome = project.run("--memory-spill=ram/top", under=under_mount("-t tmpfs none", ram, then))
    assert "top is in memory, not on a disk" in outcome.text, outcome


def test_nothing_is_left_after_kill_9(new_project):
    project = new_project(LIMIT)
    project.edge("a.o", hog_command("a.o", size=110, mark="grown", until="never"))
    build = project.start(known(project))
    wait_for((project / "grown").exists, "the job to grow")
    pid = project.attempts()[-1].pid
    ours = [path for path in Path(f"/proc/{build.process.pid}/fd").iterdir() if path.is_file()]
    (file,) = [path.stat() for path in ours if path.stat().st_size > 16 << 20]
    assert (file.st_mode & 0o777, file.st_nlink) == (0o600, 0)
    wait_for(lambda: len(list(Path(f"/proc/{pid}/fd").iterdir())) == 3, "it to close our file")
    build.process.send_signal(signal.SIGKILL)
    wait_for(lambda: process_state(pid) is None, "the job to end")
    assert not list(project.directory.glob("*spill*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("compile_it", "link", "steps"),
    [
        ("gcc -flto", "gcc -flto-partition=1to1 -flto=", 6000),
        ("clang -flto=thin", "clang -O0 -flto=thin -fuse-ld=lld -flto-jobs=", 6000),
    ],
    ids=["gcc", "thin"],
)
def test_an_lto_link_whose_size_is_known_is_narrowed_and_not_spilled(
    new_project, need, compile_it, link, steps
):
    need(compile_it.split()[0], "make", "ld.lld")
    project = new_project()
    body = "".join(f"if (x) x = x * v[x + {i}];\n" for i in range(steps))
    for part in range(4):
        (project / f"{part}.c").write_text(
            f"extern int v[]; int f{part}(int x) {{ {body} return x; }}"
        )
    (project / "main.c").write_text(
        "int v[9], f0(int), f1(int), f2(int), f3(int); int main() { return f0(f1(f2(f3(0)))); }"
    )
    subprocess.run(f"{compile_it} -c *.c", shell=True, cwd=project.directory, check=True)
    project.edge("app", f"{link}1 *.o -o app")
    project.build()
    roomy = (project / "app").read_bytes()
    peak = int(re.search(r"peak=(\d+)", (project / ".ninja_log").read_text())[1])

    project.text = project.text.replace(f"{link}1", f"{link}8")
    (project / ".ninja_log").unlink()
    project.limit.set_limit(int(peak * 1.5) >> 20)
    forget = {"XDG_CACHE_HOME": str(project / "cache")}
    for build in (project.build, project.build_unharmed):
        project.clean()
        outcome = build(env=forget)
        assert (project / "app").read_bytes() == roomy
    assert "narrowed to 1 thread" in outcome.log and "spill" not in outcome.text, outcome


def test_what_is_on_disk_is_not_reported_as_memory(too_large):
    project = too_large()
    cache = {"XDG_CACHE_HOME": str(project / "cache")}
    project.build(known(project), env=cache)
    report = project.spawn([project.ninja.with_name("headroom"), "report", "--json"], cache)
    (build,) = json.loads(report.finish().text)["builds"]
    assert 0 < build["peak_bytes"] <= build["limit_bytes"], build
