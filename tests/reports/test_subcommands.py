"""The commands of `headroom`, and its answers to mistakes."""

import json

import pytest


def test_help_and_version_are_commands_too(headroom):
    assert "headroom simulate" in headroom("help")
    assert headroom("help") == headroom("help", "report") == headroom("--help")
    assert headroom("version") == headroom("--version")


@pytest.mark.parametrize(
    ("word", "answer"),
    [
        ("reprot", "did you mean 'report'?"),
        ("docter", "did you mean 'doctor'?"),
        ("rnu", "did you mean 'run'?"),
        ("xyz", "nor a program on PATH; see 'headroom help'"),
        ("g++", "cannot run 'g++'"),
        ("./reprot", "cannot run './reprot'"),
    ],
)
def test_a_mistyped_command_is_told_from_a_missing_compiler(folder, headroom, word, answer):
    assert answer in headroom(word, code=127, PATH=str(folder.path / "absent"))


def test_a_program_is_launched_however_close_its_name_is_to_a_command(folder, headroom):
    (folder.path / "rep").write_text("#!/bin/sh\necho ran\n")
    (folder.path / "rep").chmod(0o755)
    assert headroom("rep", PATH=str(folder.path)) == headroom("rep", PATH="/absent:") == "ran\n"


def test_simulate_replays_a_recent_build_or_a_recording(folder, headroom):
    assert "no build has been kept yet" in headroom("simulate", code=125)
    folder.hogs(a=60, b=60).run()
    headroom("report", "--recording", "jobs.json")
    folder.hogs(c=30).run()

    machine = ("--cores", "4", "--memory", "1G")
    assert headroom("simulate", *machine).startswith("1 job on 4 cores with 1 GiB:")
    assert headroom("simulate", "2", *machine).startswith("2 jobs on 4 cores with 1 GiB:")
    replay = ("simulate", "--recording", "jobs.json", *machine, "--json")
    assert headroom(*replay) == folder.run("-t", *replay).stdout
    assert json.loads(headroom(*replay))["best_fixed_j"] == 2
    assert "--cores: 'many'" in headroom("simulate", "--cores", "many", code=125)
    assert "not both" in headroom(*replay, "2", code=125)
