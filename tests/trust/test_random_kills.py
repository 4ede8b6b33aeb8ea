"""Kills builds at random moments. The next run must equal a clean build, and be the last."""

import random
import time

import pytest
from trust_folder import Folder, finish, let_the_clock_tick, namespaces

# Every command is caught with half its output written if the kill comes during `$pause`.
MANIFEST = """\
pause = sleep 0.004
include flags.ninja

build build.ninja | flags.ninja: run config
  cmd = touch build.ninja; echo 'flag = half' > flags.ninja; $pause; $
      echo "flag = $$(cat config)" > flags.ninja
  generator = 1

rule compile
  command = echo $flag > $out; echo '$out: gen.h' > $out.d; $pause; cat $in gen.h b.h >> $out; $
      echo '$out: gen.h b.h' > $out.d
  depfile = $out.d
build obj/a.o: compile a.c || gen.h
  deps = gcc
build obj/b.o: compile b.c || gen.h

build gen.h: run gen.in
  cmd = head -c1 gen.in > new; tail -c1 gen.in >> new; cmp -s new gen.h || $
      { : > gen.h; $pause; cat new > gen.h; }
  restat = 1

build pair.1 pair.2: run a.c
  cmd = cat a.c > pair.1; : > pair.2; $pause; cat a.c a.c > pair.2

build order.dd: run b.c
  cmd = echo 'ninja_dyndep_version = 1' > order.dd; $pause; $
      echo 'build module | module.mod: dyndep | pair.2' >> order.dd
build module: run || order.dd
  cmd = : > module.mod; cat pair.2 > module; $pause; cat pair.2 > module.mod
  dyndep = order.dd

rule link
  command = : > $out; $pause; cat $$(cat $out.rsp) module.mod >> $out
  rspfile = $out.rsp
  rspfile_content = $in
build app: link obj/a.o obj/b.o pair.1 module
default app
"""
SOURCES = ["config", "a.c", "b.c", "b.h", "gen.in"]
OUTPUTS = ["obj/a.o", "obj/b.o", "gen.h", "pair.1", "pair.2", "module", "module.mod", "app"]
VERSIONS = ["x1\n", "x2\n", "y1\n"]  # The first two make the same gen.h.


def lay_out(ninja, path, sources):
    path.mkdir()
    folder = Folder(ninja, path)
    folder.manifest(MANIFEST)
    (folder / "flags.ninja").write_text(f"flag = {sources['config']}")
    for name, text in sources.items():
        (folder / name).write_text(text)
    return folder


def outputs_of(folder):
    return {name: (folder / name).read_text() for name in OUTPUTS}


def disturb(folder, sources, chance):
    let_the_clock_tick()
    for name in chance.sample(SOURCES, chance.randint(0, 2)):
        sources[name] = chance.choice(VERSIONS)
        (folder / name).write_text(sources[name])
    for name in chance.sample(OUTPUTS, chance.randint(1, 3)):
        (folder / name).unlink(missing_ok=True)


def kill_at_random(ninja, tmp_path, kills, before):
    chance = random.Random(kills)
    sources = dict.fromkeys(SOURCES, VERSIONS[0])
    folder = lay_out(ninja, tmp_path / "killed", sources)
    clean_builds = {}
    span = 0.05  # Follows the time that a build takes here, so that most kills land within one.

    while kills > 0:
        for _ in range(chance.randint(1, 3)):
            disturb(folder, sources, chance)
            build = folder.start("-j3", before=before)
            time.sleep(chance.uniform(0, span))
            build.kill()
            status, output = finish(build)
            assert status <= 0, output
            kills -= status != 0
            span *= 1.03 if status != 0 else 0.8

        folder.build()
        key = tuple(sources.values())
        if key not in clean_builds:
            clean = lay_out(ninja, tmp_path / f"clean{len(clean_builds)}", sources)
            clean.build()
            clean_builds[key] = outputs_of(clean)
        assert outputs_of(folder) == clean_builds[key]
        assert folder.has_no_work()
        assert not (folder / ".ninja_journal").exists()


KILLS = [15, pytest.param(500, marks=pytest.mark.slow)]


@pytest.mark.parametrize("kills", KILLS)
def test_killing_ninja(ninja, tmp_path, kills):
    kill_at_random(ninja, tmp_path, kills, before=[])


@pytest.mark.parametrize("kills", KILLS)
def test_killing_its_container(ninja, tmp_path, kills):
    kill_at_random(ninja, tmp_path, kills, namespaces("--pid", "--mount-proc", "--kill-child"))
