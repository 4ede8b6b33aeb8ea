"""Builds that fail under Ninja 1.13.2 through no fault of their own."""

import os
import subprocess

MODULES = """rule scan
  command = sh scan.sh > $out
rule cc
  command = touch $out && echo "$out: $in $$(cat $in)" > $out.d
  depfile = $out.d
  deps = gcc
build dd: scan a.src b.src
build a.bmi: cc a.src || dd
  dyndep = dd
build b.bmi: cc b.src || dd
  dyndep = dd
"""
SCAN = """echo ninja_dyndep_version = 1
for m in a b; do echo "build $m.bmi: dyndep | $(cat $m.src)"; done
"""


def build(ninja, folder, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        [ninja], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def import_in_turn(ninja, folder, *turns):
    (folder / "build.ninja").write_text(MODULES)
    (folder / "scan.sh").write_text(SCAN)
    for imports in turns:
        for output in [*folder.glob("*.bmi"), *folder.glob("dd")]:
            os.utime(output, (1, 1))
        for module, imported in zip("ab", imports, strict=True):
            (folder / f"{module}.src").write_text(imported)
        done = build(ninja, folder)
    return done


def test_two_modules_can_swap_imports(ninja, tmp_path):
    done = import_in_turn(ninja, tmp_path, ("", "a.bmi"), ("b.bmi", ""))
    assert done.returncode == 0, done
    assert done.stdout.index("touch b.bmi") < done.stdout.index("touch a.bmi")
    assert "no work to do" in build(ninja, tmp_path).stdout


def test_two_modules_that_import_each_other_are_still_a_cycle(ninja, tmp_path):
    done = import_in_turn(ninja, tmp_path, ("", "a.bmi"), ("b.bmi", "a.bmi"))
    assert done.returncode != 0 and "dependency cycle" in done.stdout + done.stderr


def test_a_generated_header_may_come_to_depend_on_its_old_user(ninja, tmp_path):
    rules = MODULES.partition("build dd")[0]
    (tmp_path / "a.src").write_text("gen.h")
    (tmp_path / "gen.src").touch()
    (tmp_path / "build.ninja").write_text(rules + "build gen.h: cc gen.src\nbuild a: cc a.src\n")
    assert build(ninja, tmp_path).returncode == 0
    os.utime(tmp_path / "a", (1, 1))
    (tmp_path / "a.src").write_text("")
    (tmp_path / "build.ninja").write_text(rules + "build gen.h: cc a\nbuild a: cc a.src\n")
    done = build(ninja, tmp_path)
    assert done.returncode == 0, done
    assert done.stdout.index("touch a ") < done.stdout.index("touch gen.h")


def test_a_jobserver_may_be_a_character_device(ninja, tmp_path):
    waits = "touch $out.began; until [ -e a.began -a -e b.began ]; do sleep 0.01; done; touch $out"
    (tmp_path / "build.ninja").write_text(
        f"rule r\n  command = timeout 60 sh -c '{waits}'\nbuild a: r\nbuild b: r\n"
    )
    done = build(ninja, tmp_path, MAKEFLAGS="--jobserver-auth=fifo:/dev/zero")
    assert done.returncode == 0 and "Jobserver mode detected" in done.stdout, done
    assert done.stderr == ""
