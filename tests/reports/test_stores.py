"""What is stored holds no secret and harms nobody, and what is read has a limit."""

import json
import os

import pytest

SECRET = "hunter2hunter2"
NOBODY = 65534


def files_holding(text, *folders):
    files = [file for top in folders for file in top.rglob("*") if file.is_file()]
    return [file.name for file in files if text.encode() in file.read_bytes()]


def test_no_argument_is_stored(folder, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    folder.write(f"build a: hog\n  mib = 60 --token={SECRET}\n").run(**cache)
    folder.run("-t", "record", "r.json", **cache)
    assert list(tmp_path.glob("cache/ninja-headroom/builds-v1/*"))
    assert set(files_holding(SECRET, tmp_path)) <= {"build.ninja", ".ninja_graph"}


def test_commands_that_an_earlier_release_stored_are_scrubbed(folder, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    folder.hogs(a=60).run(**cache)
    store = tmp_path / "cache" / "ninja-headroom" / "builds-v1"
    (run,) = (file for file in store.iterdir() if not file.name.startswith("."))
    lines = run.read_text().splitlines()
    old = [f"command g++ -DKEY={SECRET} -c a.cc" if "outline " in line else line for line in lines]
    assert old != lines
    run.write_text("\n".join(old) + "\n")
    folder.hogs(b=60).run(**cache)
    assert files_holding(SECRET, store) == []
    assert len(run.read_text().splitlines()) == len(lines)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's home")
def test_root_leaves_a_users_cache_to_that_user(folder, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    folder.hogs(a=60).run(HOME=str(home), XDG_CACHE_HOME="")
    made = list(home.rglob("*"))
    assert len(made) > 3
    assert {file.stat().st_uid for file in made} == {NOBODY}


def test_a_huge_cache_file_does_not_end_a_build(folder, tmp_path):
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    folder.hogs(a=60).run(**cache)
    for file in (tmp_path / "cache").rglob("*"):
        if file.is_file():
            os.truncate(file, 1 << 40)
    for name in ("a", ".ninja_log"):
        (folder.path / name).unlink()
    folder.run(**cache)
    assert (folder.path / "a").exists()


@pytest.mark.parametrize("name", ["included.ninja", "a.dd", "a.d"])
def test_a_huge_input_is_refused(folder, name):
    (folder.path / "included.ninja").touch()
    (folder.path / "a.dd").write_text("ninja_dyndep_version = 1\nbuild a: dyndep\n")
    (folder.path / "a.d").write_text("a:\n")
    folder.write(
        "include included.ninja\nbuild a: hog || a.dd\n  mib = 1\n  dyndep = a.dd\n"
        "  depfile = a.d\n"
    ).run()
    os.truncate(folder.path / name, 1 << 40)
    error = folder.run(code=1).stderr
    assert name in error and "larger than" in error


def test_a_pool_counts_towards_the_longest_simulation(folder):
    job = {"command": "g++ -c a.cc", "pool": "one", "curve": [[0, 0], [20 * 3600, 10]]}
    jobs = [{"output": f"a{i}", **job} for i in range(30)]
    (folder.path / "r.json").write_text(
        json.dumps({"version": 1, "pools": {"one": 1}, "jobs": jobs})
    )
    options = ("--recording", "r.json", "--cores", "8", "--memory", "2G")
    assert "can be simulated" in folder.run("-t", "simulate", *options, code=1).stderr
