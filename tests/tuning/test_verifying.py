"""How two reruns are lined up, judged and timed, on made-up journals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbench import comparing
from loopbench.journal.step_times import Rerecord, StepTimes, step_times
from loopbench.measure.verification import Round, ScriptContest, ScriptTrial, Verification
from loopbench.protocol.evidence import ArrayName
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import Activity, CallEntry, Event, Journal, Mark, VariablesEntry
from loopbench.protocol.levers import Levers, Rewrite, Tolerance
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.reruns import Reran
from loopbench.protocol.script_edits import GraphRange, Wrapped
from loopbench.speed.options.answer import Verified
from loopbench.speed.options.verifying import Compared, compared
from loopbench.worker.journal.summaries import whole_summary

RNG = np.random.default_rng(0)
STEPS = np.arange(40)
BASE = RNG.normal(size=(40, 100)).astype("float32")
STREAM = Hazard("random_stream", Source("program.py", 3), "RandomUniform")


def rerun(outputs=BASE, raised=(), trains=False, seconds=None, cold=(), **reran):
    ends = np.cumsum(np.ones(len(outputs)) if seconds is None else seconds)
    events = [Event(start, end - start) for start, end in zip([0, *ends], ends, strict=False)]
    calls = [
        CallEntry(
            number=n,
            activity=0,
            inputs=[],
            outputs=[] if n in raised else [whole_summary(np.asarray(output))],
            raised="InvalidArgumentError" if n in raised else None,
            event=events[n],
            is_cold=n in cold,
        )
        for n, output in enumerate(outputs)
    ]
    mark = Mark(ends[-1], (0, 0, 0, 0))
    times = {"first": events[:1], "last": events[-1:], "first_end": mark, "last_end": mark}
    step = Activity(kind="graph", name="step", stack=(), count=len(calls), seconds=1, **times)
    points = [VariablesEntry(after=n, values=[("w", whole_summary(BASE[n]))]) for n in (0, 1)]
    journal = Journal(
        end=mark, frames=[], activities=[step], samples=[], calls=calls, variables=points * trains
    )
    return Rerecord(Reran(**{"ended": "finished", "first_step": 0} | reran), journal)


def judged(edited, written=None, nudged=None, drawing=None):
    written = written or rerun()
    return compared(written, edited, Tolerance(), drawing, lambda: nudged or written)


def drifting(sizes):
    return (BASE * (1 + np.asarray(sizes)[:, None] * RNG.normal(size=BASE.shape))).astype("float32")


@given(st.integers(1, 100_000), st.data())
def test_a_sketch_shows_a_change_to_any_one_element(size, data):
    before = np.random.default_rng(size).normal(size=size).astype("float32")
    now = before.copy()
    now[data.draw(st.integers(0, size - 1))] += 1
    assert judged(rerun([before, now]), rerun([before, before])).result == "different"
    rounded = before * np.float32(1 + 1e-6)
    assert judged(rerun([before, rounded]), rerun([before, before])).is_same


def test_rows_in_another_order_and_a_moved_nan_are_seen():
    assert judged(rerun([BASE[::-1]]), rerun([BASE])).result == "different"
    first, second = (np.where(np.arange(100) == n, np.nan, 0.0) for n in (3, 4))
    assert judged(rerun([second]), rerun([first])).difference.gap.kind == "not_finite"
    assert judged(rerun([first]), rerun([first])).result == "identical"


def test_the_call_at_which_an_error_is_lost_is_named():
    found = judged(rerun(), rerun(raised=[7]))
    assert (found.result, found.step) == ("different", 8)
    assert found.difference.raised == ("InvalidArgumentError", None)


def test_a_script_that_ends_sooner_or_later_is_not_the_same():
    assert judged(rerun(BASE[:30])).difference.how == "fewer_calls"
    assert judged(rerun(), rerun(BASE[:30])).difference.how == "more_calls"
    assert judged(rerun(error="ValueError: x", error_class="ValueError")).why == "failed"


def test_rounding_that_grows_as_in_the_script_itself_is_the_same_result():
    growth = 1e-7 * 1.4**STEPS
    written, nudged = rerun(trains=True), rerun(drifting(growth * (STEPS > 0)), trains=True)
    found = judged(rerun(drifting(growth), trains=True), written, nudged)
    assert (found.result, found.why) == ("close", "grows")
    sudden = judged(rerun(drifting(np.where(STEPS < 4, 1e-7, 0.02)), trains=True), written, nudged)
    assert (sudden.result, sudden.step) == ("different", 5)


def test_a_gap_that_grows_where_rounding_does_not_is_a_wrong_result():
    nudged = rerun(drifting(1e-7 * (STEPS > 0)), trains=True)
    found = judged(rerun(drifting(1e-5 * STEPS), trains=True), rerun(trains=True), nudged)
    assert found.result == "different"


def test_a_simulation_may_not_drift_as_far_as_a_training_run():
    growth = 1e-7 * 1.5**STEPS
    found = judged(rerun(drifting(growth)), nudged=rerun(drifting(growth * (STEPS > 0))))
    assert (found.result, found.why) == ("different", "amplified")


@pytest.mark.parametrize("since", [0, 9])
def test_nothing_is_vouched_for_if_the_script_differs_from_itself(since):
    other, another = (rerun(drifting(1.0 * (since <= STEPS)), trains=True) for _ in range(2))
    assert judged(other, rerun(trains=True), another).result == "unknown"


def test_other_random_numbers_must_look_like_the_first():
    drawn = RNG.normal(size=BASE.shape).astype("float32")
    assert judged(rerun(drawn), drawing=STREAM).result == "random_streams"
    assert judged(rerun([drawn[0]] * 40), drawing=STREAM).why == "frozen"
    assert judged(rerun(drawn + 1), drawing=STREAM).why == "shifted"
    assert judged(rerun(drawn[:, :50]), drawing=STREAM).difference.gap.kind == "form"
    assert judged(rerun(drawn), rerun(raised=[7]), drawing=STREAM).result == "different"


def variable_gap(now, before, start, weights_moved):
    values = tuple(np.asarray(array, "float32") for array in (now, before, start))
    return comparing.variable_gap(ArrayName(), "float32", values, Tolerance(), weights_moved)


def test_a_wrong_update_shows_although_the_weights_are_near():
    start, update = 1 + BASE[0], 1e-5 * BASE[1]
    gap = variable_gap(start + 2 * update, start + update, start, 1e-5)
    assert gap.of_update and not gap.tolerated


def test_a_gap_in_a_slot_that_could_move_no_weight_is_tolerated():
    slot = 1e-12 * BASE[0]
    assert variable_gap(slot + 2e-12, slot, 0 * slot, weights_moved=1e-3).tolerated
    assert not variable_gap(slot + 2e-12, slot, 0 * slot, weights_moved=0).tolerated


@pytest.mark.parametrize(("cold", "step_s"), [([0, 20], 1), (range(0, 40, 3), 4)])
def test_compiling_counts_as_a_step_only_if_it_keeps_coming(cold, step_s):
    edited = rerun(seconds=np.where(np.isin(STEPS, cold), 10, 1), cold=cold)
    assert step_times(rerun(), edited)[1].step_s == pytest.approx(step_s)


def test_a_script_with_one_call_is_timed_by_a_warm_one():
    times = step_times(rerun(BASE[:1], warm_s=0.5), rerun(BASE[:1], warm_s=0.1))
    assert [(one.step_s, one.whole_s) for one in times] == [(0.5, 1), (0.1, 1)]


def test_a_warm_call_is_not_held_against_one_that_could_not_be_repeated():
    times = step_times(rerun(BASE[:1]), rerun(BASE[:1], warm_s=0.1))
    assert [one.step_s for one in times] == [1, 1]


LINE = Source("program.py", 1)
WRAP = Levers(edits=(Wrapped(source=LINE, what="function"),))
COMPILED = Levers(rewrite=Rewrite(jit_compile=True))


def trial(levers, *steps_s, once_s=0.0, written_once_s=0.0, result="close"):
    """As written, each of 100 steps takes 1 s."""
    written = StepTimes(steps=100, step_s=1, whole_s=100 + written_once_s)
    edited = (StepTimes(steps=100, step_s=s, whole_s=100 * s + once_s) for s in steps_s)
    rounds = [Round(written=written, edited=times) for times in edited]
    return ScriptTrial(levers=levers, rounds=rounds, compared=Compared(result=result))


def winner(*trials, any_random=False, stopped=False):
    return ScriptContest(Verification(trials=list(trials), stopped=stopped)).winner(any_random)


def test_only_a_gain_that_a_second_rerun_bears_out_wins():
    for steps_s in ([0.2], [0.5, 1.0], [0.9, 0.9001, 1.01], [0.8, 0.9, 0.99], [3, 3]):
        assert winner(trial(COMPILED, *steps_s)) is None
    assert winner(
        trial(COMPILED, 0.2, 0.2), trial(WRAP, 0.1, 0.1, result="different")
    ).gain.value == pytest.approx(5)


def test_other_random_numbers_win_only_if_they_are_allowed():
    drawing = trial(COMPILED, 0.2, 0.2, result="random_streams")
    assert winner(drawing) is None and winner(drawing, any_random=True).trial == drawing


def test_a_further_edit_must_gain_clearly_and_not_cost_the_script_its_gain():
    small, larger = trial(WRAP, 0.1, 0.1), COMPILED.joined(WRAP)
    assert winner(small, trial(larger, 0.095, 0.095)).trial == small
    assert winner(small, trial(larger, 0.05, 0.05)).trial.levers == larger
    slow_to_start = trial(larger, 0.05, 0.05, once_s=30)
    assert winner(small, slow_to_start).trial == small
    assert winner(small, slow_to_start, stopped=True).trial == slow_to_start


def test_a_larger_edit_that_pays_off_too_late_must_gain_far_more():
    threads = Levers(intra_threads=1)
    small, larger = trial(threads, 0.5, 0.5), COMPILED.joined(threads)
    late = trial(larger, 0.35, 0.35, once_s=200)
    assert winner(small, late).trial == small
    assert winner(trial(threads, 0.5, 0.5, once_s=60), late).trial.levers == threads
    assert winner(small, late, stopped=True).trial == late
    assert winner(small, trial(larger, 0.1, 0.1, once_s=200)).trial.levers == larger
    assert winner(late).is_within_reach(2, threads)
    assert not winner(trial(larger, 0.35, 0.35)).is_within_reach(2, threads)


def test_the_first_call_is_set_against_the_steps():
    assert winner(trial(COMPILED, 0.5, 0.5, once_s=80)).pays_off_after == 160
    rolled = trial(Levers(edits=(GraphRange(source=LINE),)), 1.2, 1.2, written_once_s=500)
    assert (winner(rolled).gain_of, winner(rolled).gain.value) == ("run", pytest.approx(5))
    assert winner(rolled, stopped=True) is None


def test_less_tracing_is_not_bought_with_slower_steps_if_that_can_be_avoided():
    levers = Levers(edits=(GraphRange(source=LINE),))
    rolled = trial(levers, 1.5, 1.5, written_once_s=900)
    compiled = trial(COMPILED.joined(levers), 0.2, 0.2, once_s=180, written_once_s=900)
    assert winner(rolled, compiled).trial == compiled
    slow_to_start = trial(COMPILED.joined(levers), 0.2, 0.2, once_s=500, written_once_s=900)
    assert winner(rolled, slow_to_start).trial == rolled
    verified = Verified(100, 6.7, 1, "run", 100, True, (1, 1.5), (1000, 150))
    assert verified.lost_after == 1800
