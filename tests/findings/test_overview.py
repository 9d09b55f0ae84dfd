"""The overview and the main findings say no more than the evidence does."""

import dataclasses

import pytest

from loopbench.commands.report import read
from loopbench.findings import expectations
from loopbench.findings.overview import overview
from loopbench.findings.words.sentences import headlines
from loopbench.stats.speedup import Estimate
from loopbench.targets.schema import Expectation


@pytest.fixture
def loop(stored_run):
    """Two lanes of prints, at 1 and at 3."""
    return read(stored_run).experiments[0]


@pytest.fixture
def pipeline(stored_run):
    return read(stored_run).experiments[1]


@pytest.mark.parametrize(
    ("gain", "effect"),
    [
        ((2.0, 1.9, 2.1), ("yes", "up to 2.00x faster")),
        ((0.5, 0.48, 0.52), ("yes", "up to 2.00x slower")),
        ((0.95, 0.94, 0.96), ("slightly", "about 5% slower")),
        ((1.0, 0.98, 1.02), ("no", "within 5%")),
        ((0.93, 0.85, 1.02), ("no", "no faster")),
        ((1.02, 0.92, 1.13), ("unclear", "no clear gain")),
        ((1.01, 0.61, 1.68), ("unclear", "too noisy for a figure")),
        ((1.44, 0.11, 18.3), ("unclear", "seems faster")),
        ((9.0, 2.0, 40.0), ("yes", "faster")),
    ],
)
def test_the_time(loop, gain, effect):
    estimate = loop.settings[1].speedup = Estimate(*gain, processes=3, outliers=0)
    assert overview(loop).time == effect
    if estimate.is_vague:
        assert not any(f"{gain[0]:.2f}" in text for text in headlines(loop))


def test_only_an_order_beyond_the_baseline_is_the_settings_doing(loop):
    narrow, wide = (setting.printing for setting in loop.settings)
    wide.in_flight = 3
    assert overview(loop).order == ("yes", "up to 3 iterations at once")
    wide.in_flight = 1
    assert overview(loop).order == ("unclear", "possible, but not seen")
    wide.allowed = narrow.allowed
    assert overview(loop).order == ("no", "the same orders are possible")
    wide.allowed = None
    assert overview(loop).order == ("unclear", "not seen")


def test_a_changed_result_comes_first(loop):
    assert overview(loop).result.answer == "no"
    loop.settings[1].same_result = False
    assert overview(loop).result.answer == "yes"
    assert headlines(loop)[0].startswith("The result changes with the setting")
    loop.settings[0].same_result = loop.settings[1].same_result = None
    assert overview(loop).result.answer == "unclear"


def test_one_setting_is_compared_with_nothing(loop):
    loop.settings[1].status, loop.settings[1].speedup = "crashed", None
    assert overview(loop) == (None, None, None)


def test_a_loss_at_every_setting_is_not_laid_on_the_setting(pipeline):
    assert overview(pipeline).result == ("always", "4 samples lost")
    (block,) = pipeline.blocks
    whole = dataclasses.replace(block.settings[0].pipeline, lost=0)
    block.settings.append(dataclasses.replace(block.settings[0], pipeline=whole))
    assert overview(pipeline).result == ("yes", "4 samples lost")


@pytest.mark.parametrize(
    ("expected", "shown"),
    [
        ({"in_order": ["i"]}, True),
        ({"allowed": 122}, False),  # true at 3 alone
        ({"allowed": 122, "when": {"parallel_iterations": 3}}, True),
        ({"in_order": ["i"], "when": {"parallel_iterations": 99}}, False),
        ({"in_order": ["i"], "verdict": "faster"}, False),
    ],
)
def test_what_an_expectation_says_is_shown_only_if_it_was_borne_out(loop, expected, shown):
    expect = [Expectation(says="It is so.", **expected)]
    loop.experiment = loop.experiment.model_copy(update={"expect": expect})
    for setting in loop.settings:
        setting.speedup = None
        expectations.check(setting, expect)
    assert ("It is so." in headlines(loop)) is shown
