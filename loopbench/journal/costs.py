"""Books every second of a run to a kind and a place, as paid once or paid on every step."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from loopbench.journal.steps import Steps, find_steps, seconds_between, usual_s
from loopbench.protocol.journal import TIMED, Activity, Journal, PartKind, Sample, Stack
from loopbench.protocol.loop_graph import Source

_FEWEST_RETRACES, _FEWEST_RARE_RETRACES = 3, 5
_LATE = 0.75  # of the steps; what is still traced after them would go on being traced
_CACHED_GAIN = 3.0  # ratio of the mean wait to the latest ones, which shows that a cache has filled


@dataclass(frozen=True)
class Cost:
    kind: PartKind
    stack: Stack
    once_s: float = 0.0  # the first step counts here, with all that is outside the steps
    recurring_s: float = 0.0  # in all the later steps together
    activity: Activity | None = None  # each cost has this or a sample
    sample: Sample | None = None

    @property
    def seconds(self) -> float:
        return self.once_s + self.recurring_s


class RunCosts:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.steps = journal, find_steps(journal)
        # Where a fit, evaluate or predict calls its own graph.
        self.in_keras = journal.stacks_of("keras") & journal.stacks_of("graph")
        self._timed = [activity for activity in journal.activities if activity.kind in TIMED]
        timed = [cost for activity in self._timed for cost in self._of_activity(activity)]
        self.all = [*timed, *self._sampled()]

    def of(self, *kinds: PartKind) -> list[Cost]:
        return [cost for cost in self.all if cost.kind in kinds]

    def source_of(self, cost: Cost) -> Source | None:
        pipeline = cost.activity.pipeline if cost.activity and cost.kind == "input" else None
        stage = pipeline.slowest if pipeline and pipeline.is_users else None
        return (stage and stage.source) or self.journal.source_of(cost.stack)

    @property
    def step_s(self) -> float | None:
        return self.in_a_step(sum(cost.recurring_s for cost in self.all)) if self.steps else None

    @cached_property
    def work_s(self) -> float:
        """The run without its set-up."""
        return self.journal.end.at - total_s(self.of("setup"))

    def in_a_step(self, recurring_s: float) -> float:
        return recurring_s / self.steps.later if self.steps else 0.0

    # What was timed

    def _of_activity(self, activity: Activity) -> Iterator[Cost]:
        kind: PartKind = next(kind for kind in TIMED if kind == activity.kind)
        recurring_s = min(activity.seconds, self._recurring_s(activity))
        cost = Cost(kind, activity.stack, activity.seconds - recurring_s, recurring_s, activity)
        if kind == "graph":
            yield from self._of_graph(cost, activity)
        elif moved_s := self._run_while_building_s(activity):
            moved_s = min(moved_s, cost.once_s)
            yield replace(cost, once_s=cost.once_s - moved_s)
            yield Cost("graph", activity.stack, moved_s)
        else:
            yield cost

    def _recurring_s(self, activity: Activity) -> float:
        if not (steps := self.steps) or activity.count == 1:
            return 0.0
        if activity.kind in ("tracing", "compiling") and not _goes_on(activity, steps):
            return 0.0
        seconds = seconds_between(activity, steps.start, steps.end)
        if activity.pipeline and activity.pipeline.is_cached:
            from_cache_s = usual_s(activity) * activity.count
            return from_cache_s if seconds > _CACHED_GAIN * from_cache_s else seconds
        return seconds

    @staticmethod
    def _of_graph(cost: Cost, call: Activity) -> Iterator[Cost]:
        if call.compiled != "nothing" and call.count > 1:  # XLA's other threads did the rest
            compiling_s = min(cost.once_s, max(0.0, call.first[0].seconds - usual_s(call)))
            yield Cost("compiling", cost.stack, compiling_s)
            cost = replace(cost, once_s=cost.once_s - compiling_s)
        waiting = (call.pipeline and call.pipeline.waiting_share) or 0.0
        shares: dict[PartKind, float] = {"graph": 1 - waiting, "input": waiting}
        for kind, share in shares.items():
            if share:
                yield Cost(kind, cost.stack, cost.once_s * share, cost.recurring_s * share, call)

    def _run_while_building_s(self, building: Activity) -> float:
        """CPU time tells a first call's building from its running. Later calls correct that."""
        if building.kind == "input" or building.traces or building.count > 1:
            return 0.0
        calls = (a for a in self._timed if a.kind == "graph" and a.count > 1)
        call = next(
            (a for a in calls if (a.name, a.stack) == (building.name, building.stack)), None
        )
        return (
            max(0.0, min(e.seconds for e in call.last[1:]) - call.first[0].seconds) if call else 0
        )

    # What was sampled

    def _sampled(self) -> Iterator[Cost]:
        """The time that nothing timed is shared out among the samples of each stretch."""
        journal, steps = self.journal, self.steps
        end = journal.end.at
        edges = [0.0, steps.began, steps.start, steps.end] if steps else [0.0, self._began()]
        stretches = list(itertools.pairwise([*edges, end]))
        untimed = [
            max(0.0, stop - start - sum(seconds_between(a, start, stop) for a in self._timed))
            for start, stop in stretches
        ]
        left_s = max(0.0, end - sum(activity.seconds for activity in self._timed))
        for place, (start, stop) in enumerate(stretches):
            if not untimed[place]:
                continue
            is_setup, recurs = place == 0, bool(steps) and place == 2
            samples = [s for s in journal.samples if start < s.at <= stop and s.seconds > 0]
            samples = samples or [self._stand_in(stop)]
            scale = left_s * untimed[place] / sum(untimed) / sum(s.seconds for s in samples)
            for sample in samples:
                seconds = sample.seconds * scale
                paid = (0.0, seconds) if recurs else (seconds, 0.0)
                kind = self._kind_of(sample, is_setup, recurs)
                yield Cost(kind, sample.stack, *paid, sample=sample)

    def _kind_of(self, sample: Sample, is_setup: bool, recurs: bool) -> PartKind:
        if is_setup:
            return "tracing" if sample.kind == "tracing" else "setup"
        makes_dataset = sample.kind == "input" and sample.stack in self.in_keras
        return "python" if makes_dataset or (recurs and sample.kind == "setup") else sample.kind

    def _began(self) -> float:
        """Where a run has no steps, its set-up ends with its first graph or loop."""
        work = (a for a in self.journal.activities if a.kind != "op" and not a.makes_dataset)
        ops = (a for a in self.journal.activities if a.kind == "op")
        starts = [a.first[0].start for a in work] or [a.first[0].start for a in ops]
        return min(starts, default=self.journal.end.at)

    def _stand_in(self, at: float) -> Sample:
        """For a stretch that was too short to be sampled."""
        anchor = self.steps.anchor if self.steps else None
        is_eager = anchor and anchor.kind in ("op", "gradient", "eager_loop")
        return Sample(at, 1.0, "eager" if is_eager else "python", anchor.stack if anchor else ())


def _goes_on(building: Activity, steps: Steps) -> bool:
    """Whether a longer run would build more graphs. A few shapes are traced early, and no more."""
    if building.count >= max(_FEWEST_RETRACES, steps.count / 2):
        return True
    clock = TIMED.index("graph")  # the time in graph calls stands for the number of steps
    is_late = building.last_end.totals[clock] >= _LATE * steps.anchor.last_end.totals[clock]
    return building.count >= _FEWEST_RARE_RETRACES and is_late


def recurring_s(costs: Sequence[Cost]) -> float:
    return sum(cost.recurring_s for cost in costs)


def total_s(costs: Sequence[Cost]) -> float:
    return sum(cost.seconds for cost in costs)
