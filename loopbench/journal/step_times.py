"""How long the steps of two reruns took, measured alike."""

import bisect
import itertools
import statistics
from typing import NamedTuple

from loopbench.protocol.evidence import Message
from loopbench.protocol.journal import CallEntry, Journal
from loopbench.protocol.reruns import FEW_CALLS, Reran, Stretch

_FEW_COLD_STEPS = 3


class Rerecord(NamedTuple):
    """All that one rerun left."""

    reran: Reran
    journal: Journal

    @property
    def steps(self) -> list[CallEntry]:
        """The calls by which steps are counted."""
        calls = self.journal.calls
        first = next((call for call in calls if call.number == self.reran.first_step), None)
        return [call for call in calls if first and call.activity == first.activity]

    @property
    def stretch(self) -> Stretch:
        is_stopped = self.reran.ended == "stopped" and not self.reran.was_idle
        return Stretch(
            calls=len(self.journal.calls) if is_stopped else None,
            first_step=self.reran.first_step,
            points=[point.after for point in self.journal.variables],
            late_points=[point.after for point in self.journal.variables if point.is_late],
        )

    def step_of(self, number: int) -> int:
        """The step, from 1, to which the call of this number belongs."""
        return 1 + bisect.bisect_left([call.number for call in self.steps], number)


class StepTimes(Message):
    steps: int
    step_s: float  # the mean, without what is paid once; of a warm call if there are FEW_CALLS
    whole_s: float  # from the start of the first step to the end of the last

    @property
    def once_s(self) -> float:
        return max(0.0, self.whole_s - self.steps * self.step_s)


def step_times(first: Rerecord, second: Rerecord) -> tuple[StepTimes, StepTimes]:
    """For as many steps as both made. Each must have made one.

    A few steps that build a graph, such as for a smaller last batch, are paid once, as the first
    is. If they keep coming, they count as steps.
    """
    count = min(len(first.steps), len(second.steps))
    cold = {step for run in (first, second) for step in _cold_steps(run) if 0 < step < count}
    is_over = len(cold) <= _FEW_COLD_STEPS or max(cold) < count / 2
    once = cold if is_over and 2 * len(cold) < count else set()
    are_warm = bool(first.reran.warm_s and second.reran.warm_s)
    return _times(first, count, once, are_warm), _times(second, count, once, are_warm)


def _cold_steps(run: Rerecord) -> set[int]:
    numbers = [call.number for call in run.steps]
    return {bisect.bisect_left(numbers, call.number) for call in run.journal.calls if call.is_cold}


def _times(run: Rerecord, count: int, once: set[int], is_warm: bool) -> StepTimes:
    events = [call.event for call in run.steps[:count] if call.event]
    pairs = enumerate(itertools.pairwise(events), 1)
    steps = [later.end - earlier.end for step, (earlier, later) in pairs if step not in once]
    step_s = statistics.fmean(steps) if steps else events[0].seconds
    if len(run.steps) <= FEW_CALLS:
        step_s = (is_warm and run.reran.warm_s) or events[-1].seconds
    return StepTimes(steps=count, step_s=step_s, whole_s=events[-1].end - events[0].start)
