"""Every kind of expectation can hold and can break."""

import pytest

from loopbench.commands.report import read
from loopbench.findings import expectations
from loopbench.targets.schema import Expectation
from loopbench.wording import spoken

LOOP, PIPELINE = 1, 2


def checked(run, number, outcome):
    setting = list(read(run).settings)[number]
    setting.held, setting.broken = 0, []
    expectations.check(setting, [Expectation(**outcome)])
    return setting.held, setting.broken


@pytest.mark.parametrize(
    ("number", "key", "true", "false"),
    [
        (LOOP, "result", list(range(5, 15)), list(range(10))),
        (LOOP, "prints", {"i": [0, 2, 4, 6, 8]}, {"i": [0, 2, 4, 6]}),
        (LOOP, "prints", {"y": []}, {"x": []}),
        (LOOP, "in_order", ["i", "x"], ["y"]),
        (LOOP, "follows", {"i": "i"}, {"i": "x"}),
        (LOOP, "allowed", 122, 132),
        (PIPELINE, "distinct_orders", 1, 2),
        (PIPELINE, "delivered", 40, 44),
        (PIPELINE, "lost", 4, 0),
        (PIPELINE, "paired", True, False),
    ],
)
def test_an_outcome_holds_and_its_opposite_breaks(stored_run, number, key, true, false):
    assert checked(stored_run, number, {key: true}) == (1, [])
    held, (broken,) = checked(stored_run, number, {key: false})
    assert held == 0 and broken.startswith(f"expected {key} = ")


def test_when_picks_the_settings(stored_run):
    assert checked(stored_run, LOOP, {"when": {"parallel_iterations": 1}, "allowed": 0}) == (0, [])


@pytest.mark.parametrize(("number", "outcome"), [(LOOP, {"lost": 0}), (PIPELINE, {"result": 1})])
def test_an_outcome_of_the_other_kind_of_program_breaks(stored_run, number, outcome):
    assert "input pipeline" in checked(stored_run, number, outcome)[1][0]


def test_a_dict_is_written_out():
    result = {"loss": 2.50000001, "steps": {"a": 1, "b": [2]}}
    assert spoken(result) == "loss = 2.5 and steps (a = 1, b = [2])"
