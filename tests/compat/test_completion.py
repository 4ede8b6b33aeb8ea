"""Types command lines into real shells, presses Tab, and checks the words that result."""

import shutil
from pathlib import Path

import pytest
from scenario import run_on_terminal

MISC = Path(__file__).resolve().parents[2] / "misc"
SHELLS = {
    "bash": (["--norc"], f"source '{MISC}/bash-completion'"),
    "zsh": (["-f"], "bindkey -e; fpath=(~/functions $fpath); autoload compinit; compinit -u -D"),
}
MANIFESTS = {
    "build.ninja": "rule compile\n  command = :\nbuild alpha lib$:core with$ space: compile\n"
    "build x$$(touch$ ran): phony\n",
    "out dir/build.ninja": "build beta: phony\n",
    "second.ninja": "build gamma: phony\n",
}
# What is typed after "ninja ", and the last word after Tab.
COMPLETIONS = {
    "al": "alpha",
    "-j 4 -v alpha lib:c": "lib:core",
    "wi": "with space",
    "with\\ s": "with space",
    "'with s": "with space",
    "x": "x$(touch ran)",
    "-C out\\ dir b": "beta",
    "-C 'out dir' b": "beta",
    "-C ~/out\\ dir b": "beta",
    "-fsecond.ninja g": "gamma",
    "-C nowhere al": "al",
    "-C ou": "out dir",
    "-f sec": "second.ninja",
    "--qu": "--quiet",
    "--memory-i": "--memory-isolate",
    "--memory-profile=sec": "--memory-profile=second.ninja",
    "-j al": "al",
    "-d exp": "explain",
    "-w phonycycle=e": "phonycycle=err",
    "-t miss": "missingdeps",
    "-t timel": "timeline",
    "-C 'out dir' -t query b": "beta",
    "-t targets de": "depth",
    "-t compdb com": "compile",
    "-t inputs --pr": "--print0",
}
AFTER_HEADROOM = {
    "rep": "report",
    "sim": "simulate",
    "doctor --j": "--json",
    "report --mark": "--markdown",
    "report --max-g": "--max-growth",
    "report --compare sec": "second.ninja",
    "report --profile=sec": "--profile=second.ninja",
    "report --max-size sec": "sec",
    "simulate --l": "--learned",
    "run --ex": "--explain",
    "run -- cat sec": "second.ninja",
}
LINES = {f"ninja {typed}": word for typed, word in COMPLETIONS.items()} | {
    f"headroom {typed}": word for typed, word in AFTER_HEADROOM.items()
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(shell, ninja, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    for folder in ("out dir", "functions", "bin"):
        (tmp_path / folder).mkdir()
    for path, text in MANIFESTS.items():
        (tmp_path / path).write_text(text)
    (tmp_path / "functions/_ninja").symlink_to(MISC / "zsh-completion")
    for name in ("ninja", "headroom"):
        (tmp_path / "bin" / name).symlink_to(ninja)

    options, set_up = SHELLS[shell]
    keys = f'{set_up}\nnote() {{ for last; do :; done; echo "${{last%[/=]}}" >> noted; }}\n'
    start_of_line = "\x01"
    keys += "".join(f"{typed}\t{start_of_line}note \n" for typed in LINES) + "exit\n"

    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:/usr/bin:/bin", "TERM": "xterm"}
    run_on_terminal([shell, *options], keys.encode(), cwd=tmp_path, env=environment)

    assert dict(zip(LINES, (tmp_path / "noted").read_text().splitlines())) == LINES
    assert not (tmp_path / "ran").exists()
