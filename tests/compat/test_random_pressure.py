"""Builds random projects with stock Ninja at ease, and with ours in a small memory budget.

Both run the same commands. While ours builds, a file for each command gives it a load: memory to
hold, often more than its edge declares, and for some one death by SIGKILL. Ours must start no
command twice but those, finish the same commands in a valid order, leave the same folder, and then
have no work.

To run any seeds: python3 test_random_pressure.py OURS STOCK HOG FIRST [COUNT]
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from folder_state import Clock
from random_graph import SOURCES, Project
from test_random_graphs import FAST_PATHS, Folder, went_wrong

HEAVY_MIB = 12
# A budget in MiB, what edges may declare, and the shares of jobs that are heavy and that die once.
TIGHT = (20, ["1M"] * 5 + ["12M", "19M", ""], 0.3, 0.12)  # One heavy job fits, and two do not.
# Memory is plentiful until a rerun must be alone, or an edge declares nearly all of it.
ROOMY = (1000, ["1M"] * 4 + ["950M"], 0.05, 0.2)
NO_WORK = (0, [], "ninja: no work to do.\n")
pytestmark = pytest.mark.usefixtures("in_memory")


class PressedProject(Project):
    """Its commands all succeed and leave nothing dirty. Each also notes its end in `ran`."""

    def __init__(self, seed):
        super().__init__(seed, sizes=(20, 40) if seed % 4 == 0 else (8, 20))
        self.defaults = []
        self.budget, declared, self.heavy, self.mortal = ROOMY if seed % 4 == 0 else TIGHT
        for edge in self.edges:
            if edge.phony:
                edge.implicit += [] if edge.inputs() else [SOURCES[0]]
                continue
            load = f"../load/{edge.name}"
            edge.last_step = f"[ ! -e {load} ] || . {load}; echo /{edge.name} >> ran"
            if edge.spares_outputs:
                edge.bindings["restat"] = "1"
            edge.bindings["ninja_memory"] = self.random.choice(declared)

    def edit(self):
        for source in self.random.sample(SOURCES, 2):
            self.changes.append(("write", source, ""))
        for edge in self.some(self.commands(), 4):
            switch, output = ("write", f"{edge.name}.on", ""), ("remove", edge.name)
            self.changes.append(self.random.choice([switch, output, ("touch", f"{edge.name}.in")]))

    def write_loads(self, folder, hog, from_clean):
        folder.mkdir()
        for edge in self.commands():
            steps = []
            # A console job is not run again.
            if self.chance(self.mortal) and edge.bindings.get("pool") != "console":
                # Unless this is taken away, a command that spares its outputs keeps it.
                spoils = from_clean and "generator" not in edge.bindings
                spoil = f"echo half >> {edge.name};" if spoils else ""
                mark = folder / f"{edge.name}.died"
                steps.append(f"[ -e {mark} ] || {{ : > {mark}; {spoil} kill -9 $$; }}")
            if self.chance(self.heavy):
                steps.append(f"{hog} --size {HEAVY_MIB} --hold 0.03")
            (folder / edge.name).write_text("\n".join(steps) + "\n")


def starts(events):
    return [event for event in events if not event.startswith("/")]


def ends(events):
    return [event[1:] for event in events if event.startswith("/")]


def build_with_stock(project, folder):
    """The commands that were due, or None if one of stock's faults with dyndep files showed."""
    status, events, output = folder.run(["-j1"])
    if went_wrong(project, (status, starts(events), output)) or folder.run(["-n"]) != NO_WORK:
        assert any("dyndep" in edge.bindings for edge in project.edges), output
        return None
    return set(ends(events))


def check_order(project, events, where):
    needs, ended = project.needs(), set()
    for event in events:
        if event.startswith("/"):
            ended.add(event[1:])
        else:
            assert needs[event].intersection(starts(events)) <= ended, where
    assert ended == set(starts(events)), where


def press(seed, ninja, stock, hog):
    """Builds from clean and after edits. Returns a tally."""
    project, tally = PressedProject(seed), Counter()
    with tempfile.TemporaryDirectory() as root:
        theirs = Folder(Path(root, "stock"), [stock])
        ours = Folder(Path(root, "ours"), [ninja], FAST_PATHS[seed % 3])
        # Builds that are given the very same budget share it.
        ours.environment["NINJA_MEMORY"] = str((project.budget << 20) + os.getpid() % 65536)
        load, clock, comparable = Path(root, "load"), Clock(), True
        for number in range(2):
            if number:
                project.edit()
            changes, now = project.take_changes(), clock.next_step()
            for folder in (theirs, ours):
                folder.apply(changes, now)
            due = build_with_stock(project, theirs) if comparable else None
            comparable = due is not None

            project.write_loads(load, hog, from_clean=not number)
            timeline = ours.path / ".ninja_timeline"
            timeline.unlink(missing_ok=True)
            status, events, output = ours.run(["-j8"])
            where = f"seed {seed}, round {number}: {events}\n{output}"
            assert status == 0, where
            check_order(project, events, where)
            assert not comparable or set(ends(events)) == due, f"{where}\nstock ran {due}"
            lines = timeline.read_text().splitlines() if events else []
            attempts = Counter(line.split()[0] for line in lines)
            assert attempts["done"] == len(set(ends(events))), where
            tally["commands"] += attempts["done"]
            killed = [mark.stem for mark in load.glob("*.died")]
            assert sorted(starts(events)) == sorted(ends(events) + killed), where
            tally["builds that parked"] += attempts["moved"]
            tally["kills"] += len(killed)
            shutil.rmtree(load)
            assert ours.run([]) == NO_WORK, where
        if comparable:
            expected, state = (each.final_state(clock, parallel=True) for each in (theirs, ours))
            assert state == expected, f"seed {seed}"
    return tally + Counter(["alike" if comparable else "stock was no guide"])


def check_seeds(first, count, *programs):
    tally = sum((press(seed, *programs) for seed in range(first, first + count)), Counter())
    assert tally["alike"] >= count * 0.8, tally
    assert tally["builds that parked"] >= count / 8, tally
    assert tally["kills"] >= count / 2, tally


def test_a_few_dozen(ninja, stock, hog):
    check_seeds(0, 36, ninja, stock, hog)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 2000, 200))
def test_two_thousand(first, ninja, stock, hog):
    check_seeds(first, 200, ninja, stock, hog)


def main(ours, stock, hog, first, count=1):
    totals = Counter()
    for seed in range(int(first), int(first) + int(count)):
        try:
            totals += press(seed, *map(os.path.abspath, (ours, stock, hog)))
        except AssertionError as mismatch:
            totals["mismatches"] += 1
            print(mismatch, flush=True)
    print(dict(totals))
    return "mismatches" in totals


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
