"""What the guard makes of the command lines that workers run, with a stand-in for the compiler."""

import json
import subprocess

import pytest


@pytest.fixture
def name_of(tmp_path, hog, headroom):
    def run(arguments, text=None):
        (tmp_path / "g++").symlink_to(hog)
        (tmp_path / "distccd_Xy12/home").mkdir(parents=True)
        for source in ("a.cc", "distccd_Xy12/home/a.cc", "distccd_66bb.ii", "plain.ii"):
            (tmp_path / source).write_bytes(text or b"int a;")
        words = arguments.replace("TMP", str(tmp_path)).split()
        command = [headroom, "run", "--", "./g++", "-c", *words, "--size", "40", "--hold", "0.7"]
        subprocess.run(command, cwd=tmp_path, check=True)
        report = json.loads(subprocess.check_output([headroom, "report", "--json"]))
        (job,) = report["builds"][0]["heaviest"]
        return job["output"].replace(str(tmp_path), "TMP")

    return run


PREPROCESSED = "TMP/distccd_66bb.ii -o TMP/distccd_77cc.o"


@pytest.mark.parametrize(
    ("arguments", "text", "name"),
    [
        (PREPROCESSED, rb'# 1 "C:\\src\303\274.cc" 1', "C:\\srcü.cc"),
        (PREPROCESSED, b"int no_marker;", "TMP/distccd_77cc.o"),
        (PREPROCESSED, b'# 1 "never closed\\', "TMP/distccd_77cc.o"),
        (PREPROCESSED, rb'# 1 "\033[2Ja.cc"', "TMP/distccd_77cc.o"),
        ("a.cc -o TMP/distccd_77cc.o", None, "a.cc"),  # In pump mode.
        ("TMP/distccd_Xy12/home/a.cc -o TMP/distccd_77cc.o", None, "/home/a.cc"),
        ("- -o icecc-17_0afbab3b.o", None, "icecream job 17"),
        ("- -o icecc-17_0afbab3b.o -Xclang -main-file-name -Xclang b.cc", None, "b.cc"),
        ("plain.ii -o plain.o", b'# 1 "a.cc"', "plain.o"),
        ("a.cc -o icecc-tools.o", None, "icecc-tools.o"),
    ],
)
def test_name(name_of, arguments, text, name):
    assert name_of(arguments, text) == name
