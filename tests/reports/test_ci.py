"""What a CI job asks of `headroom report` and `headroom doctor`."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from support.cgroups import Cgroup, why_no_cgroups


@pytest.fixture
def program(folder):
    """As the `headroom` fixture, but it keeps stdout and stderr apart."""
    second_name = folder.at(folder.path)
    second_name.ninja = folder.ninja.with_name("headroom")
    return second_name.run


def test_a_comparison_names_what_grew_and_can_fail(folder, headroom, program):
    folder.hogs(same=40, grown=40).run()
    headroom("report", "--profile", "earlier")
    folder.at(folder.path / "next").hogs(same=40, grown=100, new=70).run()

    compare = ("report", "--compare", "earlier")
    said = headroom(*compare)
    assert re.search(r"\n +4\d MiB +10\d MiB +\+1\d\d%  grown\nOf 2 jobs .* 1 grew\. 1 job ", said)
    headroom(*compare, "--max-growth", "200%", "--max-size", "1 GB")
    done = program(*compare, "--max-growth=50M", "--markdown", code=1)
    assert re.fullmatch(r"headroom: error: grown grew by more than 50 MiB: .*\n", done.stderr)
    assert re.search(r"\| `grown` \| 4\d MiB \| 10\d MiB \|.*\*\*grew by", done.stdout)

    done = program("report", "--max-size", "60M", "--json", code=1)
    comparison = json.loads(done.stdout)["comparison"]
    assert not comparison["passed"]
    assert [job["output"] for job in comparison["jobs"] if job["too_large"]] == ["grown", "new"]

    headroom(*compare, "--max-growth=20%", "--profile", "earlier", code=1)
    assert "none grew" in headroom(*compare, "--max-growth=0%")


def test_a_check_that_cannot_be_made_neither_passes_nor_fails(folder, headroom):
    assert "no build has been kept yet" in headroom("report", "--markdown")
    assert "no build has been kept yet" in headroom("report", "--max-size=1G", code=125)
    folder.hogs(a=30).run()
    (folder.path / "empty").touch()
    (folder.path / "damaged").write_text("a peak=6\n")
    for arguments, words in {
        "--compare absent": "absent",
        "--compare empty": "empty holds no sizes",
        "--compare damaged": "damaged:1:",
        "--max-growth 20%": "needs a profile",
        "--compare empty --max-growth 20": "neither a share",
        "--max-size 6": "--max-size: '6' has no unit",
        "--json --markdown": "only one thing",
    }.items():
        assert words in headroom("report", *arguments.split(), code=125)


@pytest.mark.skipif(not shutil.which("ccache"), reason="ccache is missing")
def test_a_build_that_a_cache_served_whole_is_reported_and_not_judged(folder, headroom):
    (folder.path / "a.c").write_text("int a;\n")
    folder.write("rule cc\n  command = ccache gcc -c $in -o $out\nbuild a.o: cc a.c\n")
    for runner in "first", "second":
        (folder.path / "a.o").unlink(missing_ok=True)
        home = {"XDG_CACHE_HOME": str(folder.path / runner)}
        folder.run(CCACHE_DIR=str(folder.path / "ccache"), **home)
    assert "1 job came from a cache" in headroom("report", "--max-size=1M", **home)
    assert "CCACHE_RECACHE=1" in headroom("report", "--profile", "-", code=125, **home)


def test_names_stay_text_in_a_summary(folder, headroom):
    render = shutil.which("cmark-gfm")
    if not render:
        pytest.skip("cmark-gfm is missing")
    names = ["a|b", "`c``", "<img>&amp;", "[d](e)*f*_g_", "www.example.com", "h\\", "#1~~i~~"]
    edges = "".join(f"build {name.replace('|', '${bar}')}: hog\n" for name in names)
    build = folder.at(folder.path / "<b>`x\r# y").write(f"bar = |\nmib = 30\n{edges}")
    build.run("-j8")
    summary = headroom("report", "--markdown", "--max-size", "20M", code=1).split("headroom: ")[0]
    options = ["--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough"]
    page = subprocess.check_output([render, *options], input=summary, text=True)
    cells = [html.unescape(cell) for cell in re.findall(r"<td><code>(.*)</code></td>", page)]
    assert sorted(cells) == sorted(names * 2)
    assert set(re.findall(r"<(\w+)", page)) <= {
        *("h3", "p", "ul", "li", "strong", "code", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert "/<b>`x\\x0d# y</code></h3>" in html.unescape(page)


def failures(headroom):
    return json.loads(headroom("report", "--json", "1"))["builds"][0]["memory_failures"]


@pytest.mark.parametrize(("guarded", "cause"), [(False, "too_large"), (True, "not_rerun")])
def test_the_report_says_why_a_build_failed_for_memory(folder, headroom, guarded, cause):
    if why_no_cgroups():
        pytest.skip(why_no_cgroups())
    with Cgroup(100) as limit:
        options = {"wrap": limit.wrap, "NINJA_MEMORY_SPILL": "off", "code": 137}
        if guarded:
            script = '"$0" --size 300 --rate 500 -o big.o; exit $?'
            said = headroom("run", "sh", "-c", script, folder.hog, **options)
        else:
            done = folder.write("build big.o: hog\n  mib = 300\n").run(**options)
            said = done.stdout + done.stderr
    (failure,) = failures(headroom)
    assert (failure["output"], failure["cause"]) == ("big.o", cause)
    assert failure["limit_bytes"] == 100 << 20
    first_clause = failure["message"].split(";")[0]
    for text in said, headroom("report"), headroom("report", "--markdown"):
        assert first_clause in text


def test_an_ordinary_failure_is_not_blamed_on_memory(folder, headroom):
    rule = f"rule bad\n  command = {folder.hog} --size 30 --hold 0.3 && exit 2\nbuild a: bad\n"
    folder.write(rule).run(code=2)
    assert failures(headroom) == []
    assert "lack of memory" not in headroom("report", "--markdown")


def test_doctor_says_whether_a_build_would_be_governed(folder, program, stock):
    ours, theirs = str(folder.ninja.parent), str(stock.parent)

    def status(code, *before, **environment):
        found = json.loads(program(*before, "doctor", "--json", code=code, **environment).stdout)
        assert found["governed"] == (code == 0)
        return found["status"]

    assert status(0, PATH=f"{ours}:{theirs}") == "governed"
    assert status(1, PATH=f"{theirs}:{ours}") == "other_ninja"
    assert status(1, PATH=str(folder.path)) == "no_ninja"
    assert status(1, PATH=ours, NINJA_MEMORY="off") == "off"
    assert status(0, "run", f"{ours}/headroom", PATH=theirs) == "governed"
    assert "Governed:   no: another ninja" in program("doctor", PATH=theirs).stdout


def test_doctor_names_a_leftover_cap_on_jobs(folder, program):
    if folder.write("").survey()["processors"] < 2:
        pytest.skip("one job is no cap on one processor")
    environment = {
        "PATH": f"{folder.ninja.parent}:{os.environ['PATH']}",
        "MAX_JOBS": "1\r",
        "MAKEFLAGS": "-k -j 1",
        "CMAKE_BUILD_PARALLEL_LEVEL": "9000",
        "CARGO_BUILD_JOBS": "",
    }
    caps = json.loads(program("doctor", "--json", **environment).stdout)["job_caps"]
    assert caps == [{"variable": "MAX_JOBS", "jobs": 1}, {"variable": "MAKEFLAGS", "jobs": 1}]
    assert "MAX_JOBS=1 leaves processors idle" in program("doctor", **environment).stdout
