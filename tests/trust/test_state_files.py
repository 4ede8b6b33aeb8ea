"""Whatever is done to the files that ninja keeps, it neither crashes nor writes elsewhere."""

import os

import pytest
from trust_folder import let_the_clock_tick

FORCED = {"NINJA_FAST_PATHS": "force"}


@pytest.mark.parametrize("victim", ["build.ninja", ".ninja_graph", ".ninja_log", ".ninja_deps"])
@pytest.mark.parametrize("damage", [": > $victim", "tr -c x x < copy 1<> $victim"])
def test_a_command_may_rewrite_a_large_file_in_place(folder, victim, damage):
    # Enough for each file to be mapped, if it ever is.
    names = " ".join(f"{'d' * 200}{n}" for n in range(1500))
    (folder / "names").write_text(names)
    (folder / "in").write_text("old")
    folder.manifest(
        f"victim = {victim}\n"
        f"build {names}: run\n  cmd = xargs touch < names\n"
        f"build cut: run in\n  cmd = [ ! -e go ] || {{ cp $victim copy; {damage}; }}; cp in cut\n"
        f"build user: run cut || {names}\n  deps = gcc\n  depfile = user.d\n"
        "  cmd = cp cut user; (printf 'user: '; cat names) > user.d\n"
        "build last: run user\n  cmd = cp user last\n"
    )
    folder.build(env=FORCED)
    assert (folder / victim).stat().st_size > 256 << 10
    let_the_clock_tick()
    (folder / "in").write_text("new")
    (folder / "go").touch()
    assert folder.build(env=FORCED) == "[1/3] cut\n[2/3] user\n[3/3] last\n"
    assert (folder / "last").read_text() == "new"


NAMES = [".ninja_lock", ".ninja_journal", ".ninja_timeline", ".ninja_graph"]
LOGS = [".ninja_log", ".ninja_deps"]
WITH_DEPS = "build a: run\n  cmd = touch a; echo a: > a.d\n  deps = gcc\n  depfile = a.d\n"


@pytest.mark.parametrize("name", NAMES + LOGS)
@pytest.mark.parametrize("exists", [True, False])
def test_nothing_is_written_through_a_link(folder, name, exists):
    folder.manifest(WITH_DEPS)
    target = folder / "target"
    if exists:
        target.write_text("somebody else's\n")
        os.utime(target, (1000, 1000))
    (folder / name).symlink_to(target)
    folder.build(env=FORCED)
    assert folder.has_no_work()
    assert target.exists() == exists
    if exists:
        assert (target.read_text(), target.stat().st_mtime) == ("somebody else's\n", 1000)


@pytest.mark.parametrize("name", LOGS)
def test_a_link_to_a_real_log_is_followed_as_ninja_does(folder, name):
    folder.manifest(WITH_DEPS)
    folder.build()
    size = (folder / name).rename(folder / "moved").stat().st_size
    (folder / name).symlink_to("moved")
    (folder / "a").unlink()
    let_the_clock_tick()
    folder.build()
    assert (folder / "moved").stat().st_size > size


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_rewritten_log_keeps_its_owner_but_takes_none_through_a_link(folder):
    folder.manifest(WITH_DEPS)
    folder.build()
    for name in LOGS:
        os.chown(folder / name, 1234, 1234)
    (folder / ".ninja_deps").rename(folder / "moved")
    (folder / ".ninja_deps").symlink_to("moved")
    folder.build("-t", "recompact")
    assert [(folder / name).lstat().st_uid for name in LOGS] == [1234, 0]
