"""-t memory."""

import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support.cgroups import MIB, Cgroup, why_no_cgroups

LOPSIDED = Path(__file__).parents[1] / "workloads" / "lopsided"
needs_cgroups = pytest.mark.skipif(bool(why_no_cgroups()), reason=str(why_no_cgroups()))


def ample_for(folder, statements, **sizes):
    """The figure for enough memory, in MiB, of a build that has not run and so has no drivers."""
    lines = [f"{name} peak={mib}MiB time=1s\n" for name, mib in sizes.items()]
    (folder.path / "sizes").write_text("".join(lines))
    return folder.write(statements).survey(NINJA_MEMORY_PROFILE="sizes")["ample_bytes"] / MIB


def test_without_history_it_says_how_to_get_some(folder):
    folder.hogs(a=10)
    assert "build once" in folder.run("-t", "memory").stdout
    assert folder.survey()["edges"] == []
    (folder.path / "profile").write_text("kept")
    assert "build once" in folder.run("-t", "memory", "--export", "profile", code=1).stderr
    assert (folder.path / "profile").read_text() == "kept"


def test_it_reports_jobs_kinds_and_needs(folder):
    folder.write(
        "build small: hog\n  mib = 40\nbuild large: hog small\n  mib = 120\n"
        "build later: hog\n  mib = 1\nbuild unused: hog\n  mib = 1\ndefault later\n"
    ).run("large")
    survey = folder.survey(NINJA_MEMORY="100M")
    large, small = survey["edges"]
    assert (large["output"], small["output"]) == ("large", "small")
    assert large["peak_bytes"] == pytest.approx(120 * MIB, rel=0.15)
    assert large["seconds"] >= 0.3
    assert (survey["limit_bytes"], survey["limit_source"]) == (100 * MIB, "NINJA_MEMORY")
    assert survey["least_bytes"] == large["peak_bytes"] < survey["ample_bytes"]
    assert [(kind["kind"], kind["jobs"]) for kind in survey["kinds"]] == [("hog", 2)]
    assert survey["unmeasured_edges"] == 1
    assert [edge["output"] for edge in folder.survey("small")["edges"]] == ["small"]

    text = folder.run("-t", "memory", NINJA_MEMORY="100M").stdout
    assert "100 MiB (NINJA_MEMORY)" in text
    assert "above the limit" in text
    assert text.index("  large\n") < text.index("  small\n")
    assert "unknown target 'nope'" in folder.run("-t", "memory", "nope", code=1).stderr


def test_a_lower_bound_is_never_called_enough(folder):
    folder.hogs(a=10, b=5)
    (folder.path / "profile").write_text("a peak=700M\nb at_least=598M\n")
    text = folder.run("-t", "memory", NINJA_MEMORY_PROFILE="profile").stdout
    assert "bottleneck" not in text
    assert "not known, since 1 job did not finish" in text
    assert ">598 MiB" in text
    survey = folder.survey(NINJA_MEMORY_PROFILE="profile")
    assert (survey["lower_bound_edges"], survey["kinds"][0]["lower_bound"]) == (1, True)
    assert (survey["least_bytes"], survey["ample_is_lower_bound"]) == (700 * MIB, True)
    survey = folder.survey("a", NINJA_MEMORY_PROFILE="profile")
    assert (survey["lower_bound_edges"], survey["ample_is_lower_bound"]) == (0, False)


@needs_cgroups
def test_an_old_success_does_not_hide_a_larger_failure(folder):
    folder.hogs(a=10).run()
    with Cgroup(100) as limit:
        folder.hogs(a="300 --rate 300")
        command = limit.wrap([folder.ninja, "--memory-spill=off"])
        assert subprocess.run(command, cwd=folder.path).returncode != 0
    survey = folder.survey()
    assert (survey["lower_bound_edges"], survey["ample_is_lower_bound"]) == (1, True)
    assert survey["least_bytes"] > 40 * MIB


def test_enough_memory_is_what_runs_together_and_a_small_reserve(folder):
    sizes = {"a": 6000, "b": 5000, "c": 4000}
    chained = ample_for(folder, "build a: hog\nbuild b: hog a\nbuild c: hog b\n", **sizes)
    assert 6000 < chained < 6000 * 1.1
    independent = ample_for(folder, "build a: hog\nbuild b: hog\nbuild c: hog\n", **sizes)
    together = sum(list(sizes.values())[: folder.survey()["processors"]])
    assert together < independent < together * 1.1


@needs_cgroups
def test_it_names_the_cgroup_that_limits_it(folder):
    with Cgroup(300) as limit:
        survey = folder.hogs(a=1).survey(wrap=limit.wrap)
    assert survey["limit_bytes"] == 300 * MIB
    assert Path(survey["limit_source"]).parent == limit.directory


TARGETS = " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (75, 80, 86, 90))
REAL_JOBS = {
    "g++": (None, "g++ -O1 -c regex.cc -o out"),
    "nvcc": (None, f"nvcc -O2 --threads 4 {TARGETS} -c {LOPSIDED}/cuda/radix.cu -o out"),
    "lto": ("g++ -O2 -flto -c regex.cc", "g++ -O2 -g -flto=2 regex.o -o out"),
}


@needs_cgroups
@pytest.mark.parametrize(
    "name", ["g++", *(pytest.param(name, marks=pytest.mark.slow) for name in ("nvcc", "lto"))]
)
def test_a_peak_is_close_to_the_cgroups_own_figure(folder, name):
    prepare, command = REAL_JOBS[name]
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is missing")
    (folder.path / "regex.cc").write_text(
        "#include <regex>\nint main(int, char** v) { return regex_match(v[1], std::regex(v[2])); }"
    )
    if prepare:
        subprocess.run(prepare.split(), cwd=folder.path, check=True)
    folder.write(f"rule job\n  command = {command}\nbuild out: job\n")
    with Cgroup(None) as group:
        # The cgroup's recorded peak includes whatever files the job happened to read first.
        field, peak = "anon" if group.v2 else "total_rss", 0
        with subprocess.Popen(group.wrap([folder.ninja]), cwd=folder.path) as build:
            while build.poll() is None:
                peak = max(peak, group.stat()[field])
                time.sleep(0.01)
    reported = folder.sizes()["out"]
    print(f"{name}: reported {reported:.0f} MiB, cgroup {peak / MIB:.0f} MiB")
    assert reported == pytest.approx(peak / MIB, rel=0.15)
