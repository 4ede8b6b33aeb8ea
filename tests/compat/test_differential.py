"""Plays the tables in cases/, and random text, with stock Ninja and with ours, and compares."""

from pathlib import Path

import pytest
from random_text import random_cases
from scenario import play, read_cases, run_on_pipes, run_on_terminal

TABLES = sorted((Path(__file__).parent / "cases").glob("*.cases"))
CASES = [case for table in TABLES for case in read_cases(table)]
CASES += random_cases(seed=0)
pytestmark = pytest.mark.usefixtures("in_memory")


def check_step(step, theirs, ours):
    if not step.only_stock and not step.only_ours:
        assert ours == theirs
    for text in step.only_stock:
        assert text in theirs
        assert text not in ours
    for text in step.only_ours:
        assert text in ours
        assert text not in theirs


@pytest.mark.parametrize("run", [run_on_pipes, run_on_terminal], ids=["pipe", "terminal"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_same_as_stock(case, run, ninja, stock):
    expected = play(case, {"ninja": stock, "stock": stock}, run, {})
    for fast_paths in ("off", "force"):
        actual = play(case, {"ninja": ninja, "stock": stock}, run, {"NINJA_FAST_PATHS": fast_paths})
        for step, theirs, ours in zip(case.steps, expected, actual):
            check_step(step, theirs, ours)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 21))
def test_more_random_text(seed, ninja, stock):
    for case in random_cases(seed):
        test_same_as_stock(case, run_on_terminal, ninja, stock)
