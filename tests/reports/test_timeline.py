"""-t timeline, with the page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pytest

HOSTILE = {
    "</script><script>document.title='ran'</script>.o": None,
    "<img src=x onerror=\"document.title='ran'\"><!--&amp;\\.o": None,
    "caf\udce9.o": "caf\\xe9.o",
}

# Runs after the page's own script, points and drags as a user would, and leaves what it saw.
PROBE = """<script>
const seen = {title: document.title, images: document.images.length};
const texts = (query) => [...document.querySelectorAll(query)].map((node) => node.textContent);
const chart = document.getElementById("jobs");
const area = chart.getBoundingClientRect();
const at = (share) => ({clientX: area.left + share * area.width, clientY: area.top + 1});
chart.dispatchEvent(new PointerEvent("pointermove", at(0.3)));
Object.assign(seen, {tip: texts("#tip div"), rows: texts("td:first-child"), facts: texts("dd")});
seen.height = document.body.scrollHeight;
chart.setPointerCapture = () => {};
chart.dispatchEvent(new PointerEvent("pointerdown", at(0.3)));
chart.dispatchEvent(new PointerEvent("pointerup", at(0.5)));
seen.zoomed = !document.getElementById("reset").hidden;
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(seen);
</script>"""


def browse(folder):
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("chromium is missing")
    page = folder.run("-t", "timeline").stdout
    assert not re.search(r"https?://", page)
    file = folder.path / "page.html"
    file.write_bytes((page + PROBE).encode())
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--no-sandbox", "--disable-gpu", f"--user-data-dir={folder.path}/browser", *offline]
    done = subprocess.run(
        [browser, "--headless", *options, "--window-size=1200,900", "--dump-dom", file.as_uri()],
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    return json.loads(html.unescape(re.findall("<output>(.*)</output>", done.stdout)[-1]))


def attempts(folder):
    trace = json.loads(folder.run("-t", "timeline", "--trace").stdout.encode())
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def test_names_stay_text_in_the_page_and_in_json(folder):
    folder.write("".join(f"build {n.replace(' ', '$ ')}: hog\n  mib = 20\n" for n in HOSTILE))
    folder.run("-j3")
    names = {shown or name for name, shown in HOSTILE.items()}
    assert {event["name"] for event in attempts(folder)} == names
    assert set(folder.sizes()) == names
    seen = browse(folder)
    assert (seen["title"], seen["images"]) == ("Build timeline", 0)
    assert set(seen["rows"]) == names


def test_a_page_of_20000_jobs_stays_compact_and_answers_the_pointer(folder):
    lines = ["# ninja timeline v1", "sample 0 1048576 2097152 2097152 3 0"]
    lines += [f"done {i // 64 * 900} {i // 64 * 900 + 900} 0 {i} {i}.o" for i in range(20000)]
    (folder.path / ".ninja_timeline").write_text("\n".join(lines) + "\n")
    seen = browse(folder.write(""))
    assert seen["facts"][0] == "4m42s20,000 jobs"
    assert seen["rows"][:2] == ["19999.o", "19998.o"]
    assert int(seen["tip"][0].removesuffix(".o")) % 64 == 0
    assert seen["zoomed"]
    assert seen["height"] < 2000


def test_it_shows_each_attempt_of_the_last_build_that_ran_commands(folder):
    folder.write(
        "builddir = state\n"
        "rule once\n  command = test -e tried && touch $out || { touch tried; kill -9 $$$$; }\n"
        "build first: once\nbuild second: hog first\n  mib = 50\n"
    )
    assert "no timeline" in folder.run("-t", "timeline", code=1).stderr
    folder.run()
    folder.run()
    died, rerun, second = attempts(folder)
    assert [(e["name"], e["cat"]) for e in (died, rerun, second)] == [
        ("first", "died"),
        ("first", "done"),
        ("second", "done"),
    ]
    assert second["ts"] >= rerun["ts"] + rerun["dur"]
    assert second["args"]["peak_bytes"] == pytest.approx(50 << 20, rel=0.15)
    assert (folder.path / "state" / ".ninja_timeline").exists()
