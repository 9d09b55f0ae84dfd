"""Finds what a program repeats. A step lasts from the end of one such event to that of the next.

The event is the first of these that goes on for most of the run: a fit, evaluate or predict of a
few batches; the heaviest graph call, eager loop or gradient; a read of a dataset; an op in a loop.
What stands under an `if` is used only if there is nothing else.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from loopbench.protocol.journal import TIMED, Activity, Event, Journal
from loopbench.thresholds import FEW_BATCHES

_MOST_OF_THE_SPAN = 0.6  # what goes on for less of the longest stretch is a phase beside the steps
_FEWEST_OPS = 3
_MANY_OPS = 200  # these are in some loop, even if it is a library's
_RARE_OP = 16  # an op that runs this much less often than most belongs to an epoch, say


@dataclass(frozen=True)
class Steps:
    anchor: Activity  # happens once in each step
    began: float  # the first step, which also warms up

    @property
    def count(self) -> int:
        return self.anchor.count

    @property
    def start(self) -> float:
        """Of the second step."""
        return self.anchor.first_end.at

    @property
    def end(self) -> float:
        return self.anchor.last_end.at

    @property
    def later(self) -> int:
        """How many steps lie between `start` and `end`."""
        return self.count - 1


def find_steps(journal: Journal) -> Steps | None:
    repeated = [
        activity
        for activity in journal.activities
        if activity.kind not in ("tracing", "compiling")
        and activity.count >= (_FEWEST_OPS if activity.kind == "op" else 2)
        and (activity.kind != "op" or _is_in_a_loop(journal, activity))
        and activity.last_end.at > activity.first_end.at
    ]
    if not repeated:
        return None
    longest_s = max(map(_span_s, repeated))
    lasting = [a for a in repeated if _span_s(a) >= _MOST_OF_THE_SPAN * longest_s]
    regular = [a for a in lasting if not _is_conditional(journal, a)] or lasting
    anchor = _anchor(journal, regular)
    stacks = {activity.stack for activity in lasting}
    starts = (a.first[0].start for a in journal.activities if a.stack in stacks)
    return Steps(anchor, min(starts))


def _anchor(journal: Journal, lasting: Sequence[Activity]) -> Activity:
    def heaviest(*kinds: str) -> Activity | None:
        found = (activity for activity in lasting if activity.kind in kinds)
        return max(found, key=lambda activity: activity.seconds, default=None)

    if (keras := heaviest("keras")) and is_on_few_rows(journal, keras):
        return keras
    call, gradient = heaviest("graph", "eager_loop"), heaviest("gradient")
    if gradient and (not call or gradient.count > call.count):
        return gradient
    if found := call or heaviest("input", "keras"):
        return found
    usual = statistics.median(op.count for op in lasting)
    common = (op for op in lasting if op.count >= usual / _RARE_OP)
    return min(common, key=lambda op: (op.count, -op.first[0].start))


def is_on_few_rows(journal: Journal, keras: Activity) -> bool:
    """Whether each of these calls of fit, evaluate or predict makes only a few graph calls."""
    calls = (a.count for a in journal.activities if a.kind == "graph" and a.stack == keras.stack)
    return 0 < sum(calls) <= FEW_BATCHES * keras.count


def _span_s(activity: Activity) -> float:
    """Only a graph call's own span has the building in it, or whatever came before the first trace
    would seem to last longest."""
    if activity.kind == "graph":
        return activity.last_end.at - activity.first[0].start
    marks = zip(TIMED, activity.first_end.totals, activity.last_end.totals, strict=True)
    building_s = sum(
        last - first for kind, first, last in marks if kind in ("tracing", "compiling")
    )
    return activity.last_end.at - activity.first[0].start - building_s


def _is_in_a_loop(journal: Journal, activity: Activity) -> bool:
    """One line can run an op several times, as when it calls a model. That makes no steps."""
    frames = journal.frames_of(activity.stack)
    return activity.count >= _MANY_OPS or any(frame.loop for frame in frames)


def _is_conditional(journal: Journal, activity: Activity) -> bool:
    return any(frame.conditional for frame in journal.frames_of(activity.stack))


def known_events(activity: Activity) -> list[Event]:
    return sorted({*activity.first, *activity.last})


def seconds_between(activity: Activity, start: float, end: float) -> float:
    """The events that the journal did not keep are taken to be spread evenly."""
    events = known_events(activity)
    inside = sum(_overlap(event.start, event.end, start, end) for event in events)
    after, before = activity.first[-1].end, activity.last[0].start
    if activity.count <= len(events) or before <= after:
        return inside
    unknown_s = activity.seconds - sum(event.seconds for event in events)
    return inside + unknown_s * _overlap(after, before, start, end) / (before - after)


def usual_s(activity: Activity) -> float:
    """The median of its latest events, without the first of all."""
    later = [event for event in activity.last if event != activity.first[0]] or activity.last
    return statistics.median(event.seconds for event in later)


def _overlap(start: float, end: float, other_start: float, other_end: float) -> float:
    return max(0.0, min(end, other_end) - max(start, other_start))
