"""Builds random projects with stock Ninja and with ours, and compares them after every edit.

To look into one seed, or to run many: python3 test_random_graphs.py OURS STOCK FIRST [COUNT]
"""

import contextlib
import os
import random
import re
import resource
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from folder_state import Clock, describe_folder
from random_graph import Project

ROUNDS = 6
CPU_SECONDS = 5
FAST_PATHS = ("off", "force", "auto")
LOST_DEPENDENCIES = r"explain: (?:deps for|depfile|stored deps .*?) '(e\d+)"
# After a dyndep file loads, stock shows another total (7890) or lists a dry run in another order
# (9099). Only what runs is compared.
PRINTED_DIFFERENTLY = {7890, 9099}
pytestmark = pytest.mark.usefixtures("in_memory")


class Folder:
    """One copy of the project. Each run is by a program picked from `programs`."""

    def __init__(self, path, programs, fast_paths="auto"):
        self.path = path
        self.programs = programs
        self.turns = random.Random(path.name)
        self.environment = {"NINJA_FAST_PATHS": fast_paths, "XDG_CACHE_HOME": str(path.parent)}
        path.mkdir()

    def apply(self, changes, now):
        for verb, name, *text in changes:
            path = f"{self.path}/{name}"
            if verb == "write":
                with open(path, "w") as file:
                    file.write(*text)
            with contextlib.suppress(FileNotFoundError):
                if verb == "remove":
                    os.remove(path)
                else:
                    os.utime(path, ns=(10**12,) * 2 if verb == "backdate" else (now, now))

    def run(self, arguments):
        """Returns the exit status, the commands that ran, and what was printed."""
        with open(f"{self.path}/ran", "w+") as ran:
            process = subprocess.Popen(
                [self.turns.choice(self.programs), *arguments],
                cwd=self.path,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            # Stock spins for ever on some graphs, and ignores SIGTERM meanwhile.
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            printed = process.communicate()[0]
            commands = ran.read().split()
        # Which input is newest, of two made in one build, is up to the clock.
        output = re.sub(r"(most recent input) .*|\d{13,}", r"\1", printed)
        return process.returncode, commands, output.replace(str(self.path), "")

    def final_state(self, clock, parallel):
        state = describe_folder(self.path, clock)
        if parallel:
            del state["ran"]
            state.pop(".ninja_deps", None)
            state[".ninja_log"] = sorted(map(str.strip, state.get(".ninja_log", "").split("\n")))
        return state


def run_round(folders, clock, changes, arguments):
    now = clock.next_step()
    for folder in folders:
        folder.apply(changes, now)
    return [folder.run(arguments) for folder in folders]


def went_wrong(project, outcome):
    """The faults that stock Ninja has on a few graphs with dyndep files."""
    status, commands, _ = outcome
    return status < 0 or len(set(commands)) < len(commands) or project.runs_too_early(commands)


def left_work_undone(project, stock_folder, arguments, expected, ours):
    """Whether stock, having loaded dyndep files, skipped commands that it then finds are due."""
    skipped = set(ours[1]) - set(expected[1])
    if not skipped or not project.makes_dyndep_files():
        return False
    reasons = stock_folder.run([*arguments, "-n", "-d", "explain"])[2]
    still_unknown = re.findall(LOST_DEPENDENCIES, reasons)
    return skipped.intersection(still_unknown) or skipped <= set(stock_folder.run(arguments)[1])


def only_pool_order_differs(project, expected, ours):
    """Stock's memory addresses decide which edge enters a pool first when a dyndep file loads."""
    ran = [edge for edge in project.edges if edge.phony or edge.name in expected[1]]
    pools = [edge.bindings["pool"] for edge in ran if "pool" in edge.bindings]
    contested = len(set(pools)) < len(pools) and project.makes_dyndep_files()
    return contested and ours[1] != expected[1] and sorted(ours[1]) == sorted(expected[1])


def only_early_totals_differ(expected, ours):
    """Stock may drop an edge whose dependencies are lost, and take it up at the next load."""
    early_total = re.compile(r"/\d+\](?=.*/\d+\])", re.DOTALL)
    masked = [(*form[:2], early_total.sub("]", form[2])) for form in (expected, ours)]
    return expected != ours and masked[0] == masked[1]


def essential_reasons(match):
    """An edge that is judged again repeats its reasons, and stock then adds needless ones."""
    reasons = set(match[0].splitlines())
    if re.search(LOST_DEPENDENCIES, match[0]):
        reasons = {r for r in reasons if re.search(f"{LOST_DEPENDENCIES}| is dirty", r)}
    return str(sorted(reasons))


def comparable(outcome, arguments, seed):
    status, commands, output = outcome
    if seed in PRINTED_DIFFERENTLY:
        return status, commands, ""
    if "-j4" in arguments:
        return status, sorted(commands)
    return status, commands, re.sub("(ninja explain: .*\n)+", essential_reasons, output)


def compare(seed, stock, contestants, narrate=lambda *_: None):
    """Returns a tally. A story ends early if stock is no guide, and the tally says why.

    Each contestant is a list of programs to take turns, and a fast-path setting.
    """
    project = Project(seed)
    # Which of its faults with dyndep files stock shows in a parallel build depends on timing.
    parallel = project.chance(0.2) and not project.makes_dyndep_files()
    tally = Counter()
    with tempfile.TemporaryDirectory() as root:
        folders = [Folder(Path(root, "stock"), [stock])]
        folders += [Folder(Path(root, f"{seed}-{n}"), *each) for n, each in enumerate(contestants)]
        clock = Clock()
        for number in range(ROUNDS):
            for _ in range(project.random.randint(0, 4) if number else 0):
                project.edit()
            is_tool = number and project.chance(0.12)
            arguments = project.tool_arguments() if is_tool else project.build_arguments(parallel)
            changes = project.take_changes()
            expected, *outcomes = run_round(folders, clock, changes, arguments)
            narrate(changes, arguments, [expected, *outcomes])
            where = f"seed {seed}, round {number}: {arguments}"
            assert not went_wrong(project, outcomes[0]), where
            if went_wrong(project, expected):
                return tally + Counter(["stock crashed, spun or broke the order"])
            if left_work_undone(project, folders[0], arguments, expected, outcomes[0]):
                return tally + Counter(["stock left work undone"])
            if only_pool_order_differs(project, expected, outcomes[0]):
                return tally + Counter(["another order in a pool"])
            forms = [comparable(outcome, arguments, seed) for outcome in (expected, *outcomes)]
            if project.makes_dyndep_files() and only_early_totals_differ(*forms[:2]):
                return tally + Counter(["stock miscounted for a while"])
            for form in forms[1:]:
                assert form == forms[0], where
            tally["commands"] += len(expected[1])
        expected, *states = (folder.final_state(clock, parallel) for folder in folders)
        for state in states:
            different = {p for p in {*state, *expected} if state.get(p) != expected.get(p)}
            assert not different, (
                f"seed {seed}: {[(p, expected.get(p), state.get(p)) for p in different]}"
            )
    return tally + Counter(["alike"])


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_with_fast_paths_off_and_forced_and_taking_turns(first, ninja, stock):
    contestants = [([ninja], "off"), ([ninja], "force"), ([ninja, stock], "force")]
    tallies = (compare(seed, stock, contestants) for seed in range(first, first + 20))
    tally = sum(tallies, Counter())
    assert tally["alike"] >= 17
    assert tally["commands"] > 100


def test_a_second_reason_is_all_that_sets_seed_3981_apart(ninja, stock):
    """A dyndep file makes stock forget that dependencies are lost; a restat then judges anew."""
    extra = []

    def note_lines(_changes, _arguments, outcomes):
        theirs, ours = (set(output.splitlines()) for _, _, output in outcomes)
        extra.extend(theirs ^ ours)

    assert compare(3981, stock, [([ninja], "auto")], note_lines)["alike"] == 1
    assert extra == ["ninja explain: output e3 older than most recent input"]


def test_we_finish_seed_276_where_stock_spins(ninja, stock):
    statuses = []

    def note_statuses(_changes, _arguments, outcomes):
        statuses.append([status for status, _, _ in outcomes])

    compare(276, stock, [([ninja], "auto")], note_statuses)
    assert statuses[-1] == [-signal.SIGKILL, 0]


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 10_000, 500))
def test_ten_thousand(first, ninja, stock):
    for seed in range(first, first + 500):
        compare(seed, stock, [([ninja], FAST_PATHS[seed % 3])])


@pytest.mark.parametrize("version", [5, 6])
def test_carries_on_from_an_older_ninja(version, ninja, old_ninja, tmp_path):
    for seed in range(version * 20, version * 20 + 20):
        project = Project(seed)
        folders = [Folder(tmp_path / f"{name}{seed}", [old_ninja]) for name in ("old", "ours")]
        clock = Clock()
        run_round(folders, clock, project.take_changes(), ["-j1"])
        folders[1].programs = [ninja]
        log = folders[1].path / ".ninja_log"
        if log.exists():
            log.write_text(log.read_text().replace("log v5", f"log v{version}"))
        project.edit_command(project.random.choice(project.edges))
        for _ in range(2):
            old, ours = run_round(folders, clock, project.take_changes(), ["-j1"])
            assert sorted(ours[1]) == sorted(old[1]), f"seed {seed}"


def print_round(changes, arguments, outcomes):
    for change in changes:
        print(*change, sep="\n" if "\n" in change[-1] else " ")
    print("$ ninja", *arguments)
    for number, (status, commands, output) in enumerate(outcomes):
        if number == 0 or outcomes[number] != outcomes[0]:
            print(f"--- {'ours' if number else 'stock'}: status {status}, ran {commands}\n{output}")


def main(ours, stock, first, count=None):
    narrate = (lambda *_: None) if count else print_round
    totals = Counter()
    for seed in range(int(first), int(first) + int(count or 1)):
        contestants = [([os.path.abspath(ours)], FAST_PATHS[seed % 3])]
        try:
            totals += compare(seed, stock, contestants, narrate)
        except AssertionError as mismatch:
            totals["mismatches"] += 1
            print(mismatch, flush=True)
    print(dict(totals))
    return "mismatches" in totals


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
