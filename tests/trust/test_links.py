"""misc/lint finds the links that would be broken on GitHub, and no others."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MISC = Path(__file__).parents[2] / "misc"
OTHER_PAGE = """
# `-t simulate [targets]`
## Was it *memory*?
## .ninja_log
## Twice
## Twice
<a name="by-hand"></a>

```sh
# A comment
```
"""

pytestmark = pytest.mark.skipif(not shutil.which("cmark-gfm"), reason="cmark-gfm is missing")


@pytest.fixture
def lint(tmp_path):
    """Lints a project whose doc/page.md holds some text."""
    for folder in ("doc", "misc"):
        (tmp_path / folder).mkdir()
    for script in ("lint", "links.py"):
        shutil.copy(MISC / script, tmp_path / "misc")
    (tmp_path / ".gitignore").write_text("misc\n")
    (tmp_path / "other page.md").write_text(OTHER_PAGE)
    (tmp_path / "doc/picture.png").touch()
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)

    def run(text):
        (tmp_path / "doc/page.md").write_text(f"# Own heading\n\n{text}\n")
        command = [sys.executable, tmp_path / "misc/lint"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    return run


def test_sound_links_pass(lint):
    anchors = ("-t-simulate-targets", "was-it-memory", "ninja_log", "twice", "twice-1", "by-hand")
    links = [f"../other%20page.md#{anchor}" for anchor in anchors]
    links += ["#own-heading", "picture.png", "/doc/picture.png", "../doc", "https://a.invalid/b#c"]
    text = " ".join(f"[a]({link})" for link in links) + " `[code](missing.md)`"
    assert lint(text) == (0, ["ok layers", "ok links"])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[a](missing.md)", "missing.md: no such file"),
        ("![a](../picture.png)", "../picture.png: no such file"),
        ('<img src="missing.png">', "missing.png: no such file"),
        ("[a][b]\n\n[b]: missing.md", "missing.md: no such file"),
        ("| a |\n|---|\n| [b](#twice) |", "#twice: no such anchor"),
        ("[a](<../other page.md#twice-2>)", "../other%20page.md#twice-2: no such anchor"),
        ("[a](<../other page.md#a-comment>)", "../other%20page.md#a-comment: no such anchor"),
    ],
)
def test_a_broken_link_fails_and_is_named(lint, text, fault):
    status, lines = lint(text)
    assert status == 1
    assert f"doc/page.md: {fault}" in lines
