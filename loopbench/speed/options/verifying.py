"""Whether a script gave the same with an edit as without, by the journals of its reruns."""

import bisect
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal

from loopbench.journal.lining_up import Difference, changes_variables, differences
from loopbench.journal.step_times import Rerecord
from loopbench.protocol.evidence import ArrayForm, ArrayName, ArraySummary, Message, NamedGap
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Tolerance
from loopbench.speed.options.answer import Result
from loopbench.thresholds import MOST_DRIFT, NUDGED_DRIFT, STANDARD_ERRORS

_FEWEST_DRAWS = 4  # calls, from which their spread can be told
_SLACK = 0.05  # share of their size, by which the means of random results may differ anyway


class Compared(Message):
    """What a rerun with an edit gave, held against the script as written."""

    result: Result
    calls: int = 0  # that were compared
    why: (
        Literal[
            "failed",  # the script ended otherwise, with `error`
            "too_large",
            "grows",  # rounding does so just as much in the script as written
            "amplified",  # the same, but further than a result that is not trained may move
            "frozen",
            "shifted",
        ]
        | None
    ) = None
    step: int | None = None  # at which `difference` or the error came
    difference: Difference | None = None  # the first that counts, or else the largest
    error: str | None = None
    drawing: Hazard | None = None

    @property
    def is_same(self) -> bool:
        return self.result in ("identical", "close")


def compared(
    written: Rerecord,
    edited: Rerecord,
    tolerance: Tolerance,
    drawing: Hazard | None,
    nudged: Callable[[], Rerecord | None],
) -> Compared:
    """`drawing` is an op whose numbers the edit may change. `nudged` gives a rerun of the script
    as written, with other rounding after its first step, and is called only if that is needed."""
    found = differences(written.journal, edited.journal, tolerance)
    if was_cut_short(written, edited):  # for being slow, which its times will show
        found = [d for d in found if d.how != "fewer_calls"]
    made = min(written.journal.calls, edited.journal.calls, key=len)
    kinds = [
        written.journal.activities[c.activity].kind for c in written.journal.calls[: len(made)]
    ]
    calls = kinds.count("graph") or len(kinds)

    def outcome(result: Result, difference: Difference | None, **more: object) -> Compared:
        step = written.step_of(difference.call) if difference else None
        known = {"result": result, "calls": calls, "step": step, "difference": difference}
        return Compared.model_validate(known | more)

    beyond = [difference for difference in found if not difference.is_tolerated]

    def with_other_numbers(drawing: Hazard) -> Compared:
        errors = (difference for difference in beyond if difference.how in ("error", "other_call"))
        if error := next(errors, None):
            return outcome("different", error)
        why, difference = _unlike(written, edited)
        if why or difference:
            return outcome("different", difference, why=why)
        return outcome("random_streams", None, drawing=drawing)

    if edited.reran.out_of_memory:
        return outcome("unsafe", None, why="too_large")
    if edited.reran.error and edited.reran.error_class != written.reran.error_class:
        failed = next((c.number for c in edited.journal.calls[-1:] if c.raised), len(made))
        step = written.step_of(failed)
        return outcome("different", None, why="failed", error=edited.reran.error, step=step)
    # A mean of many draws may pass for the same, so a stream counts however small the gap.
    if drawing and (beyond or (found and drawing.kind == "random_stream")):
        return with_other_numbers(drawing)
    largest = max(found, key=lambda difference: difference.excess, default=None)
    if not beyond:
        return outcome("close" if found else "identical", largest)
    if not _may_be_rounding(beyond[0]) or not (control := nudged()):
        return outcome("different", beyond[0])
    own = differences(written.journal, control.journal, tolerance)
    if unsteady := _unsteady(written, own):
        # Iterations that overlap take their numbers from a stream in any order, whatever the seed.
        racing = (h for h in written.reran.hazards if h.kind == "random_stream" and h.loops)
        drawing = next(racing, None)
        return with_other_numbers(drawing) if drawing else outcome("unknown", unsteady)
    if wrong := _beyond_rounding(written, beyond, own):
        return outcome("different", wrong)
    if not changes_variables(written.journal) and largest and largest.excess > MOST_DRIFT:
        return outcome("different", largest, why="amplified")
    return outcome("close", largest, why="grows")


def was_cut_short(written: Rerecord, edited: Rerecord) -> bool:
    return edited.reran.ended == "stopped" and len(edited.journal.calls) < len(
        written.journal.calls
    )


def _may_be_rounding(difference: Difference) -> bool:
    """Rounding can turn a whole number too, such as the index of a maximum."""
    return bool(difference.gap and difference.gap.kind in ("numbers", "content"))


def _unsteady(written: Rerecord, own: Sequence[Difference]) -> Difference | None:
    """How the script differs from itself, where no nudge can be the cause."""
    first_step = written.reran.first_step or 0
    for index, difference in enumerate(own):
        if not difference.is_tolerated:
            before = max(
                (earlier.excess for earlier in own[:index] if earlier.call < difference.call),
                default=0.0,
            )
            is_sudden = not before and difference.excess > MOST_DRIFT**2 / NUDGED_DRIFT
            return difference if difference.call <= first_step or is_sudden else None
    return None


def _beyond_rounding(
    written: Rerecord, beyond: Sequence[Difference], own: Sequence[Difference]
) -> Difference | None:
    """The first gap that is larger than rounding makes it, even in twice as many steps."""
    first_step, steps = written.reran.first_step or 0, written.steps
    stride = steps[1].number - first_step if steps[1:] else 1
    calls = [difference.call for difference in own]
    reached = [0.0, *itertools.accumulate((difference.excess for difference in own), max)]
    for difference in beyond:
        assert difference.gap or not _may_be_rounding(difference)
        is_first_output = difference.call <= first_step and not (
            difference.gap and difference.gap.array.variable
        )
        horizon = 2 * difference.call - first_step + 3 * stride
        allowed = NUDGED_DRIFT * reached[bisect.bisect_right(calls, horizon)]
        if is_first_output or not _may_be_rounding(difference) or difference.excess > allowed:
            return difference
    return None


def _unlike(
    written: Rerecord, edited: Rerecord
) -> tuple[Literal["frozen", "shifted"] | None, Difference | None]:
    """How the steps' results differ by more than other random numbers would make them."""
    before, now = ([call for call in run.steps if not call.raised] for run in (written, edited))
    count = min(len(before), len(now))
    series = (
        zip(*(call.outputs for call in calls[:count]), strict=False) for calls in (before, now)
    )
    for place, (earlier, later) in enumerate(zip(*series, strict=False)):
        name = ArrayName(output=place + 1 if len(before[0].outputs) > 1 else None)
        source = written.journal.source_of(written.journal.activities[before[0].activity].stack)

        def at(step: int, **gap: object) -> Difference:
            named = NamedGap.model_validate({"array": name, **gap})  # noqa: B023
            return Difference(call=before[step].number, source=source, how="result", gap=named)  # noqa: B023

        has_one_shape = len({array.shape for array in earlier}) == 1 and count > 1
        for step, (old, new) in enumerate(zip(earlier, later, strict=True)):
            shapes = (new.shape, old.shape) if has_one_shape else (len(new.shape), len(old.shape))
            if new.dtype != old.dtype or shapes[0] != shapes[1]:
                forms = [ArrayForm(dtype=array.dtype, shape=array.shape) for array in (new, old)]
                return None, at(step, kind="form", form=forms[0], earlier_form=forms[1])
            if new.not_finite and not any(array.not_finite for array in earlier):
                return None, at(step, kind="not_finite")
        distinct = [len({array.digest for array in arrays}) for arrays in (earlier, later)]
        if count > 1 and distinct == [count, 1]:
            return "frozen", at(1, kind="content")
        if count >= _FEWEST_DRAWS and _is_shifted(earlier, later):
            return "shifted", at(0, kind="content")
    return None, None


def _is_shifted(earlier: Sequence[ArraySummary], later: Sequence[ArraySummary]) -> bool:
    for field in ("mean", "largest"):
        old, new = ([getattr(a, field) or 0.0 for a in arrays] for arrays in (earlier, later))
        spread = math.sqrt((statistics.variance(old) + statistics.variance(new)) / len(old))
        slack = _SLACK * statistics.fmean(array.largest or 0.0 for array in earlier)
        # Few calls give a rough spread, and one run's calls are not independent of one another.
        errors = STANDARD_ERRORS * (1 + _FEWEST_DRAWS / len(old))
        allowed = max(errors * spread, statistics.stdev(old)) + slack
        if abs(statistics.fmean(new) - statistics.fmean(old)) > allowed:
            return True
    return False
