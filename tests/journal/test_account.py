"""The account of journals whose every second is known, and how two of them compare."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbench.errors import InputError
from loopbench.journal.account import account_of
from loopbench.journal.changed_times import ChangedTimes, TimedRun
from loopbench.journal.costs import RunCosts
from loopbench.protocol.evidence import Load
from loopbench.protocol.journal import (
    TIMED,
    Activity,
    Change,
    Event,
    Frame,
    Journal,
    Mark,
    Pipeline,
    Sample,
    Traces,
    read_journal,
    write_journal,
)
from loopbench.protocol.loop_graph import Source
from loopbench.speed.whole_run.verdict import WholeRun

KINDS = ("setup", *TIMED, "eager", "python")
RETRACED = Traces(changes=[Change(argument="x", position=0, how="value", type_name="int")])


def journal_of(timeline, stopped=False, **facts):
    """Takes (kind, seconds) in order. Each kind has a line of its own, and `facts` by its name."""
    now, totals, events, samples = 0.0, dict.fromkeys(TIMED, 0.0), {}, []
    for kind, seconds in timeline:
        start, now = now, now + seconds
        if kind in TIMED:
            totals[kind] += seconds
            mark = Mark(now, tuple(totals.values()))
            events.setdefault(kind, []).append((Event(start, seconds), mark))
        else:
            samples.append(Sample(start + seconds / 2, seconds, kind, (KINDS.index(kind),)))
    activities = [
        Activity(
            kind=kind,
            name="step",
            stack=(KINDS.index(kind),),
            count=len(own),
            seconds=totals[kind],
            first=[event for event, _ in own[:4]],
            last=[event for event, _ in own[-32:]],
            first_end=own[0][1],
            last_end=own[-1][1],
            **facts.get(kind, {}),
        )
        for kind, own in events.items()
    ]
    frames = [Frame(source=Source("a.py", n), expression="", function="") for n in range(1, 8)]
    end = Mark(now, tuple(totals.values()))
    return Journal(end=end, stopped=stopped, frames=frames, activities=activities, samples=samples)


def in_a_step(journal):
    parts = account_of(RunCosts(journal)).parts
    return {part.kind: part.step_seconds for part in parts if part.step_seconds > 1e-9}


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.floats(1e-5, 10)), min_size=1, max_size=120))
def test_the_parts_add_up_to_the_run_and_to_the_step(timeline):
    whole = WholeRun.of(journal_of(timeline))
    account = whole.account
    assert sum(part.seconds for part in account.parts) == pytest.approx(account.seconds)
    assert all(min(part.once_seconds, part.step_seconds) >= -1e-9 for part in account.parts)
    if account.step:
        steps_s = sum(part.step_seconds for part in account.parts)
        assert steps_s == pytest.approx(account.step.seconds)
    assert all(drag.saved_s <= account.seconds for drag in whole.drags)


def test_what_is_paid_once_is_not_in_the_step():
    step = [("input", 0.02), ("eager", 0.01), ("graph", 0.05), ("python", 0.03)]
    journal = journal_of([("python", 4), ("tracing", 2), *step * 100, ("python", 5)])
    assert in_a_step(journal) == pytest.approx(dict(step))
    account = account_of(RunCosts(journal))
    assert (account.step.count, account.part("graph").line) == (100, KINDS.index("graph") + 1)
    once = {kind: account.part(kind).once_seconds for kind in ("setup", "tracing", "python")}
    assert once == pytest.approx({"setup": 4, "tracing": 2, "python": 5.03})


def test_traces_that_end_early_are_paid_once_and_are_no_cause_of_a_run_that_goes_on():
    timeline = [("tracing", 0.5), ("graph", 0.001)] * 8 + [("graph", 0.001)] * 500
    finished, stopped = (journal_of(timeline, s, tracing={"traces": RETRACED}) for s in (0, 1))
    assert in_a_step(finished) == pytest.approx({"graph": 0.001})
    cause = WholeRun.of(finished).cause(set())
    assert (cause.cause, cause.once, cause.saved_s) == ("retracing", True, pytest.approx(3.5))
    assert WholeRun.of(stopped).cause(set()) is None


def test_a_first_trace_is_never_the_cause():
    journal = journal_of([("tracing", 9), *[("graph", 0.01)] * 5], tracing={"traces": Traces()})
    assert WholeRun.of(journal).cause(set()) is None


def test_the_pass_that_fills_a_cache_is_paid_once():
    timeline = [("input", 0.1), ("graph", 0.01)] * 20 + [("input", 0.0001), ("graph", 0.01)] * 80
    for is_cached, cause in ((True, None), (False, "input_wait")):
        pipeline = Pipeline(source=None, is_users=True, is_cached=is_cached)
        found = WholeRun.of(journal_of(timeline, input={"pipeline": pipeline})).cause(set())
        assert (found and found.cause) == cause


@pytest.mark.parametrize(("graph_s", "cause"), [(0.06, None), (0.01, "input_wait")])
def test_a_graph_loop_that_takes_most_of_a_step_is_what_is_analysed(graph_s, cause):
    journal = journal_of(
        [("input", 0.04), ("graph", graph_s)] * 50,
        input={"pipeline": Pipeline(source=None, is_users=True)},
        graph={"call": "step"},
    )
    whole = WholeRun.of(journal)
    found = whole.cause({"step"})
    assert (found and found.cause) == cause
    assert [drag.cause for drag in whole.drags] == ["input_wait"]


def test_a_wait_inside_the_graph_counts_as_input():
    pipeline = Pipeline(source=None, is_users=True, waiting_share=0.75)
    journal = journal_of([("graph", 0.04)] * 10, graph={"pipeline": pipeline})
    assert in_a_step(journal) == pytest.approx({"input": 0.03, "graph": 0.01})


@pytest.mark.parametrize(
    ("change", "said"), [({"format": 3}, "Upgrade loopbench"), ({"frames": []}, "is damaged")]
)
def test_a_journal_that_cannot_be_read_says_why(tmp_path, change, said):
    write_journal(tmp_path, journal := journal_of([("graph", 1)]))
    assert read_journal(tmp_path) == journal
    (tmp_path / "journal.json").write_text(json.dumps(journal.model_dump(mode="json") | change))
    with pytest.raises(InputError, match=said):
        read_journal(tmp_path)


def steps(count, seconds, stopped=False, setup_s=5):
    return journal_of([("setup", setup_s), *[("graph", seconds)] * count], stopped)


def verdict(before, after):
    return ChangedTimes(TimedRun(before), TimedRun(after)).deciding.verdict


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (steps(100, 0.01), steps(100, 0.02), "slower"),
        (steps(100, 0.02), steps(100, 0.01), "faster"),
        (steps(100, 0.01), steps(100, 0.0125), "unclear"),  # the machine drifts as much
        (steps(10, 0.001), steps(10, 0.004), "unclear"),  # one stall would do that
        (steps(100, 0.01), steps(100, 0.01, setup_s=20), "unclear"),
        (steps(500, 0.01, True), steps(250, 0.02, True), "slower"),
        (steps(500, 0.01, True), steps(450, 0.01, True), "unclear"),
        # A Python loop has moved into the graph, or out of it.
        (steps(1000, 0.01), steps(10, 0.1), "faster"),
        (steps(1000, 0.01, True), steps(10, 0.1), "faster"),
        (steps(1, 0.5), steps(1000, 0.01, True), "slower"),
        (steps(1, 0.5), steps(1, 1.5), "slower"),
    ],
)
def test_a_script_is_slower_only_beyond_noise(before, after, expected):
    assert verdict(before, after) == expected


def test_a_cost_that_is_paid_once_can_make_a_script_slower():
    after = journal_of([("setup", 5), ("tracing", 9), *[("graph", 0.01)] * 100])
    assert verdict(steps(100, 0.01), after) == "slower"


def test_a_busy_machine_excuses_only_as_much_as_it_took():
    busy = {"load": Load(wall_s=1, other_cpu_s=1, cores=2)}
    crowded = [steps(100, seconds).model_copy(update=busy) for seconds in (0.02, 0.07)]
    assert [verdict(steps(100, 0.01), after) for after in crowded] == ["unclear", "slower"]


@pytest.mark.parametrize(("loading_s", "expected"), [(0.9, "unclear"), (5, "slower")])
def test_a_scripts_own_set_up_counts_and_its_imports_do_not(loading_s, expected):
    before, after = (
        journal_of([("setup", 5), ("python", seconds), ("graph", 0.2)])
        for seconds in (0.1, loading_s)
    )
    assert verdict(before, after) == expected
