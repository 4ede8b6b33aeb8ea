"""The wheel offers what PyPI's `ninja` does."""

import sys

import pytest
from distributions import ROOT, pip_install, run

WRITE_MANIFEST = """
import random, sys
from ninja import Writer, escape, expand, ninja_syntax

random.seed(1)
def word():
    return "x" + "".join(random.choices(["a", "/bc", "$ ", "$$", "d.efg"], k=random.randint(0, 6)))
def words():
    return [word() for _ in range(random.randint(1, 9))]

for width in (20, 40, 78) * 40:
    w = Writer(sys.stdout, width)
    w.comment(" ".join(words()))
    w.variable("list", [*words(), "", word()])
    w.variable("unset", None)
    w.variable("zero", 0, indent=1)
    w.pool("link", 2)
    w.rule("plain", " ".join(words()))
    w.rule("full", "cc $in", "CC $out", "$out.d", True, "link", True, "$out.rsp", "$in", "gcc")
    print(w.build("c:/a b", "plain"))
    w.build(words(), "full", words(), word(), words(), {"v": words()}, word(), "link", "dd")
    w.build(word(), "full", None, [], None, [("a", "1"), ("b", None)])
    w.include(word())
    w.subninja(word())
    w.default(words())
    w.newline()
print(escape("$a $$"), ninja_syntax.escape_path("a$ b:c d"), ninja_syntax.as_list(None))
print(expand("$a $b $$a $c $", {"a": "1", "b": "2"}, {"b": "3"}))
"""


def test_writer_writes_what_the_package_on_pypi_writes(stock):
    site = stock.parent.parent
    if not (site / "ninja/ninja_syntax.py").is_file():
        pytest.skip("the stock Ninja is not PyPI's, installed with --target")
    ours, theirs = (
        run(sys.executable, "-B", "-c", WRITE_MANIFEST, PYTHONPATH=path)
        for path in (ROOT / "src/python", site)
    )
    assert ours == theirs


def test_wrapping_keeps_the_meaning_of_spaces(installed, tmp_path):
    script = """
import ninja
w = ninja.Writer(open("build.ninja", "w"), width=8)
w.rule("r", "$ one  two   three$ four $$ five")
w.build("out", "r")
w.close()
"""
    run(installed / "python", "-c", script, cwd=tmp_path)
    commands = run(installed / "ninja", "-t", "commands", cwd=tmp_path)
    assert commands == " one  two   three four $ five\n"


def test_version_and_both_names(installed, version):
    script = "import ninja; print(ninja.__version__, ninja.BIN_DIR)"
    package_version = version.replace(".headroom-", "+headroom.")
    assert run(installed / "python", "-c", script) == f"{package_version} {installed}\n"
    for name in ("ninja", "ninja-build"):
        assert (installed / name).read_bytes().startswith(b"\x7fELF")
        assert run(installed / name, "--version").strip() == version


def test_module_passes_arguments_descriptors_and_status(installed, tmp_path):
    (tmp_path / "build.ninja").write_text(
        "rule r\n command = echo inherited >&7; exit 3\nbuild out: r\n"
    )
    shell = '"$0" -m ninja -C "$1" out 7>"$1/seen"'
    run("sh", "-c", shell, installed / "python", tmp_path, status=3)
    assert (tmp_path / "seen").read_text() == "inherited\n"


def test_bin_dir_is_that_of_the_imported_copy(installed, wheel, tmp_path):
    pip_install(installed, "--target", tmp_path, wheel)
    script = "import ninja; print(ninja.BIN_DIR)"
    assert run(installed / "python", "-c", script, PYTHONPATH=tmp_path) == f"{tmp_path}/bin\n"
