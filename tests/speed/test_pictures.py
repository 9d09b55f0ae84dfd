"""The pictures and the source of an explanation support what it says."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from loopbench.commands.report import read
from loopbench.findings.compared_calls import CallSource
from loopbench.findings.explained import BusyCores, Explained, explained
from loopbench.findings.shown_source import shown_source
from loopbench.protocol.evidence import Excerpt
from loopbench.protocol.loop_graph import Source
from loopbench.report.documents.explain import explanation_document
from loopbench.report.figures.calls_plot import calls_plot
from loopbench.report.figures.cores_plot import cores_plot
from loopbench.report.figures.style import styled
from loopbench.report.figures.timeline_plot import length_s
from loopbench.report.terminal import terminal_text
from loopbench.speed.explanation import Cause
from loopbench.speed.settings import OwnSettings
from loopbench.speed.words import CAUSES

STORE = Path(__file__).parents[1] / "store"


@pytest.fixture(scope="module")
def earlier():
    return explained(read(STORE / "format1_explain"))


@pytest.fixture
def of_survey(stored, earlier):
    """The answer for a stored survey. With no run to hold a trace, its calls are predicted."""

    def answer(name):
        survey, model, found = stored(name)
        fields = ("cause", "line", "blamed", "reason", "fix", "loops")
        said = replace(earlier.explanation, **{field: getattr(found, field) for field in fields})
        said = replace(said, recommended=replace(said.recommended, as_written=True))
        paths = found.deciding.paths if found.deciding else ()
        return Explained(said, CallSource(None, survey, model, OwnSettings.of(survey, 2), paths))

    return answer


def calls_of(found):
    return found.call_source.calls(found.explanation)


def drawn(plot, found):
    with styled():
        return plot(found)


@pytest.mark.parametrize(
    "name",
    [
        "blocked.sums_in_variable",
        "blocked.writes_in_branch",
        "blocked.partly_carried",
        "blocked.stops_on_value",
        "blocked.slow_source",
        "sessions.prints_on_the_counter",
        "several.stateful_grid",
        "recurrent.gradient",
    ],
)
def test_the_critical_path_runs_through_the_blamed_line(of_survey, name):
    found = of_survey(name)
    written, blamed = calls_of(found)[0], str(found.explanation.blamed)
    path = [op for path in written.critical for op in path]
    assert blamed in set(written.timeline.ops["source"].iloc[path])
    assert f"The path runs through {blamed}." in drawn(calls_plot, found).caption


@pytest.mark.parametrize("name", ["blocked.sums_in_variable", "blocked.stops_on_value"])
def test_a_fix_is_drawn_as_the_schedule_that_priced_it(of_survey, name):
    found = of_survey(name)
    written, fixed = calls_of(found)
    overhead_s = found.call_source.model.costs.call_overhead_s
    before_s, after_s = (length_s(call.timeline) + overhead_s for call in (written, fixed))
    assert before_s / after_s == pytest.approx(found.explanation.fix.over_written, rel=0.05)
    above, below = drawn(calls_plot, found).figure.axes
    assert "Predicted: the edit was not run" in below.get_title("left")
    assert above.get_xlim() == below.get_xlim()


@pytest.mark.parametrize(
    ("name", "overlaps"),
    [
        ("blocked.walks_pages", False),
        ("blocked.partly_carried", True),
        ("overlapping.autograph_for", True),
    ],
)
def test_the_caption_gives_the_overlap_that_is_drawn(of_survey, name, overlaps):
    caption = drawn(calls_plot, of_survey(name)).caption
    at_work = float(re.search(r"iterations at work is ([\d.]+) as written", caption)[1])
    assert at_work > 1.3 if overlaps else at_work == 1
    assert "cannot overlap" not in caption


@pytest.mark.parametrize("name", ["format1_explain", "format2_explain", "format2_explain_race"])
def test_a_trace_at_other_settings_does_not_pass_for_the_program_as_written(name):
    found = explained(read(STORE / name))
    answer, written = found.explanation, calls_of(found)[0]
    assert written.threads == answer.as_written.threads
    assert not written.is_traced or answer.threads == written.threads
    title = drawn(calls_plot, found).figure.axes[0].get_title("left")
    assert ("Traced, which slows a call" if written.is_traced else "Predicted") in title


def test_full_cores_are_drawn_with_the_figure_of_the_cause(of_survey):
    found = of_survey("large_products")
    (loop,) = found.explanation.loops
    found = found._replace(busy_cores=BusyCores(2, loop.busy_cores, {}, None))
    (label,) = drawn(cores_plot, found).figure.axes[0].texts
    assert f"keeps {label.get_text()} cores busy" in loop.reason


@pytest.mark.parametrize("name", ["inert.compiled", "inert.over_dataset", "large_products"])
def test_the_terminal_shows_the_blamed_line_and_names_the_cause_in_words(of_survey, name):
    answer = of_survey(name).explanation
    shown = terminal_text(explanation_document(answer))
    assert f"{answer.blamed}  {answer.blamed.text}"[:80] in shown
    assert f"Cause: {CAUSES[answer.cause]}, at" in shown


def test_a_gain_that_is_not_the_tables_says_what_it_is_over(earlier):
    best = replace(earlier.explanation.recommended, as_written=False, over_written=7.0)
    shown = terminal_text(explanation_document(replace(earlier.explanation, recommended=best)))
    assert "The 7.00x above is over the program as written" in shown


def test_every_cause_has_words():
    assert set(CAUSES) == set(get_args(Cause))
    assert not any("_" in words for words in CAUSES.values())


def test_the_marked_line_is_shown_whatever_excerpts_the_run_kept():
    first = Excerpt(file="a.py", first_line=1, lines=["one", "two"])
    overlapping = Excerpt(file="a.py", first_line=2, lines=["two", "three"])

    def shown(marked):
        return [(e.first_line, e.lines) for e in shown_source([first, overlapping], marked)]

    assert shown(Source("a.py", 3, "three")) == [(3, ["three"]), (1, ["one", "two"])]
    assert shown(Source("b.py", 9, "nine"))[0] == (9, ["nine"])
    assert shown(Source("dense/MatMul", 0, "MatMul")) == shown(None)
