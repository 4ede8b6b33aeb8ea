"""The graph snapshot is only a cache: whatever happens to it or the manifest, builds are right."""

import os
import shutil
import subprocess
import time

import pytest

MANIFEST = "include flags\nrule r\n  command = echo $word$flag >$out\nword = old\nbuild out: r\n"
NO_WORK = "ninja: no work to do.\n"
NOBODY = 65534


class Folder:
    def __init__(self, ninja, path):
        self.ninja, self.path = ninja, path
        self.snapshot = path / ".ninja_graph"

    def run(self, *arguments, fast_paths="force", check=True, **options):
        environment = {**os.environ, "NINJA_FAST_PATHS": fast_paths}
        command = [self.ninja, *arguments]
        result = subprocess.run(
            command, cwd=self.path, env=environment, capture_output=True, text=True, **options
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def parses(self, *arguments, **options):
        """Runs a build, and returns whether it had to parse the manifest."""
        return "manifest parse" in self.run("-d", "stats", *arguments, **options).stdout

    def result(self):
        self.run()
        return (self.path / "out").read_text().strip()

    def rewrite(self, name, old, new):
        """Changes a file, but not its inode, size or mtime."""
        file = self.path / name
        before = file.stat()
        file.write_text(file.read_text().replace(old, new))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert file.stat().st_size == before.st_size


@pytest.fixture
def unbuilt(ninja, tmp_path):
    path = tmp_path / "a"
    path.mkdir()
    (path / "build.ninja").write_text(MANIFEST)
    (path / "flags").write_text("flag = 1\n")
    return Folder(ninja, path)


@pytest.fixture
def built(unbuilt):
    assert unbuilt.parses()
    assert not unbuilt.parses()
    return unbuilt


def test_only_a_build_of_a_large_manifest_saves_one(unbuilt):
    unbuilt.run(fast_paths="")
    (unbuilt.path / "flags").write_text("# padding\n" * 20_000)
    unbuilt.run(fast_paths="off")
    unbuilt.run("-n", fast_paths="")
    unbuilt.run("-t", "commands", fast_paths="")
    assert not unbuilt.snapshot.exists()
    assert unbuilt.parses(fast_paths="")
    assert not unbuilt.parses(fast_paths="")
    assert unbuilt.parses(fast_paths="off")


def test_a_change_that_keeps_size_and_mtime(built):
    built.rewrite("build.ninja", "old", "new")
    assert built.result() == "new1"
    built.rewrite("flags", "1", "2")
    assert built.result() == "new2"


def test_an_aged_manifest_is_trusted_unread_until_it_changes(built):
    time.sleep(2.1)
    assert "snapshot save" in built.run("-d", "stats").stdout
    assert "snapshot save" not in built.run("-d", "stats").stdout
    built.rewrite("flags", "1", "2")
    assert built.result() == "old2"


def test_an_included_link_is_pointed_elsewhere(built):
    flags = built.path / "flags"
    for number in "23":
        (built.path / number).write_text(f"flag = {number}\n")
    for number in "23":
        flags.unlink()
        flags.symlink_to(number)
        assert built.result() == f"old{number}"


def test_an_included_file_goes_missing(built):
    (built.path / "flags").unlink()
    assert "build.ninja:1: loading 'flags': No such file" in built.run(check=False).stderr


def test_a_copied_folder_follows_its_own_manifest(built):
    copy = Folder(built.ninja, shutil.copytree(built.path, built.path.parent / "b"))
    assert not copy.parses()
    copy.rewrite("build.ninja", "old", "new")
    assert copy.result() == "new1"
    assert built.run().stdout == NO_WORK


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_read_only_folder(built, has_snapshot):
    if not has_snapshot:
        built.snapshot.unlink()
    log = built.path / ".ninja_log"
    log.write_text(log.read_text() + (log.read_text().splitlines()[1] + "\n") * 200)
    # Root may write anywhere, so it runs a copy, within reach, as someone else.
    shutil.copy(built.ninja, built.path / "ninja")
    reader = Folder("./ninja", built.path)
    user = {"user": NOBODY} if os.getuid() == 0 else {}
    before = sorted(built.path.iterdir())
    built.path.chmod(0o555)
    try:
        for arguments, expected in [
            ([], NO_WORK),
            (["-n"], NO_WORK),
            (["-t", "commands"], "echo old1 >out\n"),
            (["-t", "query", "out"], "out:\n  input: r\n  outputs:\n"),
        ]:
            result = reader.run(*arguments, **user)
            assert (result.stdout, result.stderr) == (expected, "")
    finally:
        built.path.chmod(0o755)
    assert sorted(built.path.iterdir()) == before


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: b"", id="empty"),
        pytest.param(lambda data: data[: len(data) // 2], id="truncated"),
        pytest.param(lambda data: data + bytes(8), id="extended"),
        pytest.param(lambda data: data.replace(b"old", b"bad"), id="corrupt"),
        pytest.param(lambda data: data.replace(b"graph v", b"graph w"), id="another format"),
    ],
)
def test_a_damaged_snapshot_is_replaced(built, damage):
    built.snapshot.write_bytes(damage(built.snapshot.read_bytes()))
    (built.path / "out").unlink()
    assert built.parses()
    assert not built.parses()
    assert built.result() == "old1"


def test_stock_ninja_runs_in_between(built, stock):
    built.rewrite("build.ninja", "old", "new")
    Folder(stock, built.path).run()
    assert built.run().stdout == NO_WORK
    built.rewrite("build.ninja", "new", "old")
    assert built.result() == "old1"
    assert Folder(stock, built.path).run().stdout == NO_WORK


def test_warnings_are_repeated_and_options_count(built):
    (built.path / "flags").write_text("build p: phony p\n")
    first = built.run("p")
    assert "names itself as an input" in first.stderr
    assert not built.parses("p")
    assert built.run("p").stderr == first.stderr
    assert "dependency cycle" in built.run("-w", "phonycycle=err", "p", check=False).stderr


def test_each_manifest_in_a_folder_has_its_own(built):
    (built.path / "debug.ninja").write_text(MANIFEST.replace("old", "debug"))
    assert built.parses("-f", "debug.ninja")
    assert not built.parses()
    assert not built.parses("-f", "debug.ninja")
    assert (built.path / "out").read_text() == "debug1\n"


def test_a_manifest_on_a_pipe_is_never_cached(unbuilt):
    for word in ("one", "two"):
        unbuilt.run("-f", "/dev/stdin", input=MANIFEST.replace("old", word))
        assert (unbuilt.path / "out").read_text() == f"{word}1\n"
    assert not list(unbuilt.path.glob(".ninja_graph*"))


def test_stats_show_each_phase(unbuilt):
    rows = {line.split("\t")[0].strip() for line in unbuilt.run("-d", "stats").stdout.splitlines()}
    phases = {"snapshot load", "manifest parse", "snapshot save", "log load", "stat", "dirty scan"}
    assert rows >= phases | {"plan"}
