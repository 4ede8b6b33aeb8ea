"""-t record and -t simulate."""

import json
import re
from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[2] / "misc" / "bench" / "corpus"


def job(output, mib=1000, seconds=10, **more):
    command = f"g++ -c {output}.cc -o {output}"
    curve = [[0, 0], [seconds / 2, mib], [seconds, mib]]
    return {"output": output, "command": command, "after": [], "curve": curve, **more}


def simulate(folder, jobs, *options, code=0):
    text = jobs if isinstance(jobs, str) else json.dumps({"version": 1, "jobs": jobs})
    (folder.path / "r.json").write_text(text)
    return folder.run("-t", "simulate", "--recording", "r.json", *options, code=code)


def test_a_build_is_recorded_with_its_curves_and_dependencies(folder):
    folder.write(
        f"rule grow\n  command = {folder.hog} --size 100 --rate 100 --hold 1 -o $out\n"
        "pool one\n  depth = 1\n"
        'build last: hog || both\n  mib = 20\n  pool = one\nbuild a"b: hog\n  mib = 40\n'
        'build slow: grow\nbuild both: phony a"b slow\n'
        "build never: hog last\n  mib = 1\n"
    )
    assert "build once" in folder.run("-t", "record", "r.json", code=1).stderr
    assert not (folder.path / "r.json").exists()
    folder.run("last")
    done = folder.run("-t", "record", "r.json")
    assert "wrote 3 jobs" in done.stdout
    assert "leaving out 1 job" in done.stderr
    recording = json.loads((folder.path / "r.json").read_text())
    last, _, slow = recording["jobs"]
    assert (last["after"], last["pool"], recording["pools"]) == (['a"b', "slow"], "one", {"one": 1})
    assert slow["command"] == "hog"
    times, sizes = zip(*slow["curve"], strict=True)
    assert list(times) == sorted(set(times))
    assert sizes[-1] == pytest.approx(100, rel=0.1)
    assert any(20 < size < 80 for size in sizes)

    options = ("--cores", "4", "--memory", "1G", "--json")
    here = json.loads(folder.run("-t", "simulate", *options).stdout)
    there = json.loads(folder.run("-t", "simulate", "--recording", "r.json", *options).stdout)
    assert here == pytest.approx(there, rel=0.01)
    assert there["seconds"] == pytest.approx(times[-1] + last["curve"][-1][0], rel=0.02)

    assert len(json.loads(folder.run("-t", "record", "-", "slow").stdout)["jobs"]) == 1
    for name in ("slow", "build.ninja"):
        assert "part of the build" in folder.run("-t", "record", name, code=1).stderr


def test_a_wide_phony_edge_is_not_spelled_out_for_each_job_behind_it(folder):
    names = range(70)
    folder.write(
        "rule touch\n  command = touch $out\n"
        + "".join(f"build h{n}: touch\nbuild o{n}: touch || headers\n" for n in names)
        + f"build headers: phony {' '.join(f'h{n}' for n in names)}\n"
    ).run()
    folder.run("-t", "record", "r.json")
    jobs = {j["output"]: j for j in json.loads((folder.path / "r.json").read_text())["jobs"]}
    assert (jobs["o7"]["after"], len(jobs["headers"]["after"])) == (["headers"], 70)
    assert "141 jobs" in folder.run("-t", "simulate", "--recording", "r.json").stdout


def test_the_figures_of_a_build_that_can_be_worked_out_by_hand(folder):
    jobs = [job(f"j{n}") for n in range(8)]
    options = ("--cores", "4", "--memory", "2500M", "--json")
    first = json.loads(simulate(folder, jobs, *options).stdout)
    learned = json.loads(simulate(folder, jobs, *options, "--learned").stdout)
    for figures in (first, learned):
        assert (figures["version"], figures["kernel_kills"]) == (1, 0)
        assert (figures["best_fixed_j"], figures["best_fixed_seconds"]) == (2, 40)
        assert figures["lower_bound_seconds"] == 24  # 8 jobs of 7,500 MiB seconds.
        assert figures["cpu_redone"] == 0
    assert first["moved_bytes"] > 0
    assert json.loads(simulate(folder, jobs, *options, "--disk", "0").stdout)["cpu_redone"] > 0
    assert 24 < learned["seconds"] < 40


def test_a_job_larger_than_the_memory_takes_as_long_as_the_disk_makes_it(folder):
    def seconds(*disk):
        return json.loads(simulate(folder, [job("a")], "--memory=700M", "--json", *disk).stdout)[
            "seconds"
        ]

    assert 10 < seconds("--disk", "2G/s") < seconds() < seconds("--disk", "100M")


def test_the_memory_that_it_recommends_keeps_the_cores_busy_and_half_does_not(folder):
    jobs = [job(f"j{n}", 300 + 100 * (n % 8)) for n in range(64)]
    text = simulate(folder, jobs, "--cores", "8", "--memory", "2G").stdout
    assert "64 jobs on 8 cores with 2 GiB" in text
    enough = re.search(r"With ([\d.]+) GiB or more, memory is not the bottleneck on 8", text)
    mib = float(enough[1]) * 1024

    def seconds(memory):
        options = ("--cores", "8", "--memory", f"{memory:.0f}M", "--json", "--learned")
        return json.loads(simulate(folder, jobs, *options).stdout)["seconds"]

    # The figure covers the heaviest eight at their peaks, and these hold half of that on average.
    assert 8 * 1000 < mib < 8 * 1000 * 1.1
    assert seconds(mib) < 80 * 1.1 < seconds(mib / 2)


def test_a_learned_build_is_not_slower_with_more_memory(folder):
    jobs = [*(job(f"k{n}", 1500, 60) for n in range(20)), job("big", 7500, 200)]

    def seconds(memory):
        options = ("--cores", "4", "--memory", memory, "--json", "--learned")
        return json.loads(simulate(folder, jobs, *options).stdout)["seconds"]

    # 1,400 s of work on four cores, which takes 500 s if the long job is started last.
    assert seconds("64G") <= min(seconds("13G"), 350 * 1.05)


@pytest.mark.parametrize(
    ("jobs", "options", "message"),
    [
        ('{"version": 1, "jobs": [', (), "r.json: line 1"),
        ([], (), "has no jobs"),
        ([job("a", after=["a"])], (), "in a cycle"),
        ([job("a", seconds=500_000)], (), "can be simulated"),
        ([job("a", mib=50_000)], ("--memory", "1G"), 'its heaviest job, "a", takes'),
        ([job("a")], ("--cores", "0"), "--cores: '0'"),
        ([job("a")], ("--memory", "lots"), "--memory: "),
        ([job("a")], ("a",), "name no targets"),
    ],
)
def test_bad_input_gets_a_clear_error(folder, jobs, options, message):
    assert message in simulate(folder, jobs, *options, code=1).stderr


def test_a_file_that_is_missing_endless_or_huge_is_not_read(folder):
    with (folder.path / "huge").open("w") as file:
        file.truncate(2**36)
    for name, message in [("no", "No such"), ("/dev/zero", "regular"), ("huge", "at most 256 MiB")]:
        assert message in folder.run("-t", "simulate", "--recording", name, code=1).stderr


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*.json")), ids=lambda path: path.stem)
def test_each_recording_of_the_corpus_finishes_in_little_memory(folder, path):
    peak = max(mib for j in json.loads(path.read_text())["jobs"] for _, mib in j["curve"])
    options = ("--cores", "8", "--memory", f"{peak * 1.5:.0f}M", "--json")
    figures = json.loads(folder.run("-t", "simulate", "--recording", path, *options).stdout)
    assert figures["kernel_kills"] == 0
    assert figures["seconds"] >= figures["lower_bound_seconds"]
