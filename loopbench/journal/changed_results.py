"""Whether two recorded runs of a script gave the same, by their journals.

The script may have been edited between them, so its calls need not line up. Only what does is
compared.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from loopbench.comparing import is_float
from loopbench.journal.lining_up import Difference, differences
from loopbench.journal.steps import find_steps
from loopbench.protocol.journal import CallEntry, Journal, VariablesEntry
from loopbench.protocol.levers import Tolerance
from loopbench.thresholds import NUDGED_DRIFT

Likeness = Literal["identical", "close", "different", "unknown"]
WhyUnknown = Literal["old_journal", "other_calls", "eager"]
_FIRST_WITH_SKETCHES = 2  # format


def is_same(likeness: Likeness | None) -> bool | None:
    return None if likeness in (None, "unknown") else likeness != "different"


@dataclass(frozen=True)
class ChangedResults:
    likeness: Likeness
    why_unknown: WhyUnknown | None = None
    calls: int = 0  # whose outputs were compared
    variables: int = 0  # of floats, that the script changed and that were compared
    differences: tuple[Difference, ...] = ()  # in the order of the calls, tolerated ones too

    @property
    def telling(self) -> Difference | None:
        """The first beyond the tolerance, or else the largest."""
        beyond = [difference for difference in self.differences if not difference.is_tolerated]
        at_start = (d for d in beyond if d.variable and not d.variable.after)
        largest = max(self.differences, key=lambda difference: difference.excess, default=None)
        return next(at_start, beyond[0] if beyond else largest)

    @property
    def has_grown(self) -> bool:
        """Whether it began within the tolerance, as rounding does that a long run magnifies."""
        first, telling = next(iter(self.differences), None), self.telling
        if not (first and telling and telling.gap) or telling.is_tolerated:
            return False
        return first.call < telling.call and telling.excess < NUDGED_DRIFT


def changed_results(first: Journal, second: Journal, tolerance: Tolerance) -> ChangedResults:
    if min(first.format, second.format) < _FIRST_WITH_SKETCHES:
        return ChangedResults("unknown", "old_journal")
    calls = _paired_calls(first, second)
    points = _paired_points(first, second, bool(calls))
    old, new = (
        journal.model_copy(
            update={"calls": [c[side] for c in calls], "variables": [p[side] for p in points]}
        )
        for side, journal in enumerate((first, second))
    )
    lines = {
        now.number: second.source_of(second.activities[now.activity].stack) for _, now in calls
    }
    found = tuple(
        difference.model_copy(update={"source": lines.get(difference.call)})  # as it is now
        for difference in differences(old, new, tolerance)
        if difference.how != "input"
    )
    with_outputs = sum(bool(before.outputs or now.outputs) for before, now in calls)
    variables = _changed_in_both(old.variables, new.variables)
    if not all(difference.is_tolerated for difference in found):
        return ChangedResults("different", None, with_outputs, variables, found)
    if not variables and (_has_eager_steps(first) or _has_eager_steps(second)):
        return ChangedResults("unknown", "eager")
    if not (variables or with_outputs):
        lined_up = calls or not (first.calls or second.calls)
        return ChangedResults("unknown", "eager" if lined_up else "other_calls")
    return ChangedResults("close" if found else "identical", None, with_outputs, variables, found)


def _paired_calls(first: Journal, second: Journal) -> list[tuple[CallEntry, CallEntry]]:
    """By their numbers. There are none if one run makes calls that the other does not."""
    others = {call.number: call for call in second.calls}
    pairs = [(call, others[call.number]) for call in first.calls if call.number in others]
    if first.is_whole and second.is_whole:
        return pairs if first.count_of("graph") == second.count_of("graph") else []
    # A function may have been renamed, but then it has one new name throughout.
    names = {
        (first.activities[before.activity].name, second.activities[now.activity].name)
        for before, now in pairs
    }
    is_one_to_one = all(len(set(side)) == len(names) for side in zip(*names, strict=True))
    return pairs if is_one_to_one else []


def _paired_points(
    first: Journal, second: Journal, calls_line_up: bool
) -> list[tuple[VariablesEntry, VariablesEntry]]:
    """The looks at the variables that came after as many updates, or else those at the end."""
    updates = [journal.count_of("graph", "gradient") for journal in (first, second)]
    if first.is_whole and second.is_whole:
        lines_up = updates[0] == updates[1]
    else:
        lines_up = calls_line_up or not (first.calls or second.calls)
    others = {point.after: point for point in second.variables}
    pairs = [(point, others[point.after]) for point in first.variables if point.after in others]
    if lines_up:
        return pairs
    pairs = [pair for pair in pairs if not pair[0].after]
    if first.is_whole and second.is_whole and first.variables and second.variables:
        old, new = first.variables[-1], second.variables[-1]
        if old.after >= updates[0] and new.after >= updates[1]:  # they were alive until the end
            pairs.append((old, new.model_copy(update={"after": old.after})))
    return pairs


def _changed_in_both(first: list[VariablesEntry], second: list[VariablesEntry]) -> int:
    """A variable that stays as it was, or only counts, says nothing of what a script computed."""

    def changed(points: list[VariablesEntry]) -> Counter[tuple[str, tuple[int, ...]]]:
        at_first = {value.digest for point in points[:1] for _, value in point.values}
        last = (pair for point in points[1:][-1:] for pair in point.values)
        return Counter(
            (n, x.shape) for n, x in last if is_float(x.dtype) and x.digest not in at_first
        )

    return (changed(first) & changed(second)).total()


def _has_eager_steps(journal: Journal) -> bool:
    steps = find_steps(journal)
    return steps is not None and steps.anchor.kind in ("op", "gradient", "eager_loop")
