"""The overview and the main findings say no more than the evidence does."""

import dataclasses
import shutil

import pytest

from loopbench.commands.report import read
from loopbench.findings import expectations
from loopbench.findings.overview import overview
from loopbench.findings.results import BlockResult
from loopbench.findings.words.sentences import headlines
from loopbench.pipelines.result import Loss
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import Timings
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
        ((2.0, 1.9, 2.1), ("yes", "2.00x faster at 3")),
        ((0.5, 0.48, 0.52), ("yes", "slower (0.50x) at 3")),
        ((0.95, 0.94, 0.96), ("slightly", "about 5% slower at 3")),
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
    assert overview(loop).order == ("unclear", "no change was seen")


def test_a_changed_result_comes_first(loop):
    assert overview(loop).result.answer == "no"
    loop.settings[1].same_result = False
    assert overview(loop).result.answer == "yes"
    assert headlines(loop)[0].startswith("The result changes with the setting")
    loop.settings[0].same_result = loop.settings[1].same_result = None
    assert overview(loop).result.answer == "unclear"


def test_one_setting_is_compared_with_nothing(loop):
    loop.settings[1].status, loop.settings[1].speedup = "crashed", None
    assert overview(loop) == (("uncompared", "only one setting ran"),) * 3


def test_an_untimed_loop_says_why(loop):
    for setting in loop.settings:
        setting.speedup = None
    loop.experiment = loop.experiment.model_copy(update={"budget": 0})
    assert overview(loop).time == ("uncompared", "the budget for timing is 0")


def test_a_finished_run_has_no_pending_setting(stored_run):
    name = read(stored_run).blocks[0].planned.observe_job(3, 0)
    shutil.rmtree(stored_run / "jobs" / name)
    (stored_run / "complete.json").write_text('{"jobs": []}')
    assert read(stored_run).settings[1].status == "skipped"
    (stored_run / "complete.json").unlink()
    assert read(stored_run).settings[1].status == "pending"


@pytest.mark.parametrize(
    ("gain", "noise", "busy", "why"),
    [
        ((1.3, 1.25, 1.35), (1.3, 1.2, 1.4), False, "two timings of the baseline"),
        ((3.0, 2.9, 3.1), (1.3, 1.2, 1.4), False, None),
        ((1.0, 0.98, 1.02), (1.0, 0.98, 1.02), True, "other processes"),
        ((3.0, 2.9, 3.1), (1.0, 0.98, 1.02), True, None),
    ],
)
def test_a_headline_that_is_not_confirmed_says_so(loop, monkeypatch, gain, noise, busy, why):
    loop.settings[1].speedup = Estimate(*gain, processes=3, outliers=0)
    monkeypatch.setattr(BlockResult, "control", Estimate(*noise, processes=3, outliers=0))
    monkeypatch.setattr(Timings, "busy", busy)
    expect = [Expectation(says="It is so.", verdict=loop.settings[1].speedup.verdict)]
    loop.experiment = loop.experiment.model_copy(update={"expect": expect})
    expectations.check(loop.settings[1], expect)
    of_speed = [text for text in headlines(loop) if text.startswith(("It is", "parallel_it"))]
    assert len(of_speed) == 2
    assert all((f"This is not confirmed: {why or ''}" in text) == bool(why) for text in of_speed)
    assert ("not confirmed" in overview(loop).time.detail) == bool(why)


def beside(pipeline, **changes):
    """The overview with a second setting, which delivers as the first does but for the changes."""
    (block,) = pipeline.blocks
    other = dataclasses.replace(block.settings[0].pipeline, **changes)
    block.settings[1:] = [dataclasses.replace(block.settings[0], pipeline=other)]
    return overview(pipeline)


def test_a_loss_at_every_setting_is_not_laid_on_the_setting(pipeline):
    assert overview(pipeline).result.word == "not compared"
    alike = beside(pipeline).result
    assert (alike.word, alike.detail) == ("no, but", "4 samples lost at every setting")
    assert beside(pipeline, lost=0, loss=None).result == (
        "yes",
        "4 samples lost in 1 of 2 settings",
    )
    assert beside(pipeline, lost=None, loss=None).result.answer == "unclear"
    assert beside(pipeline, lost=2, loss=Loss((2,))).result == ("yes", "2 to 4 samples lost")
    assert beside(pipeline, duplicated=3).result.answer == "yes"


def test_an_order_that_varies_at_every_setting_is_not_said_to_be_alike(pipeline):
    (setting,) = pipeline.settings
    setting.pipeline = dataclasses.replace(setting.pipeline, max_displacement=5, repeatable=True)
    assert beside(pipeline).order.answer == "always"
    assert beside(pipeline, arrivals=((1, 0),)).order.answer == "yes"
    assert beside(pipeline, repeatable=False).order.answer == "unclear"
    assert beside(pipeline, max_displacement=0).order == ("yes", "reordered in 1 of 2 settings")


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
