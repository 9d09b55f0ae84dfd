"""The account of a run: its time by kind, each with its lines, and a few of its steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, get_args

from pydantic import Field, computed_field

from loopbench.journal.costs import Cost, RunCosts, recurring_s, total_s
from loopbench.protocol.journal import TIMED, Event, PartKind
from loopbench.protocol.loop_graph import Source

_MOST_LINES = 5
_DRAWN_STEPS = 4
_SKIPPED = 3.0  # ratio to a step; ops that lie further apart had unwatched steps between them


@dataclass(frozen=True)
class TimedLine:
    source: Source
    """The line."""
    seconds: float
    """Its time in the whole run."""
    step_seconds: float
    """Its time in each step after the first."""


@dataclass(frozen=True)
class AccountPart:
    kind: PartKind
    """What the time is in. `setup`: imports, loading and all else before the first step. `tracing`:
    building and optimising graphs. `compiling`: XLA's compiler. `input`: waiting for data. `graph`:
    calls of a tf.function or Session.run. `eager`: ops that run one at a time. `python`: any other
    Python."""
    seconds: float
    """Its time in the whole run."""
    once_seconds: float
    """How much of that was outside the steps, or in the first."""
    step_seconds: float
    """Its time in each step after the first."""
    lines: tuple[TimedLine, ...]
    """Its heaviest lines. Those that weigh most in a step come first."""

    @computed_field
    @property
    def line(self) -> int | None:
        """The number of the first of `lines`."""
        return self.lines[0].source.line if self.lines else None


@dataclass(frozen=True)
class Step:
    seconds: float
    """The mean time of a step, leaving out the first."""
    count: int
    """How many steps were made."""
    source: Source | None
    """The line of the call by which steps are counted."""


class Bar(NamedTuple):
    kind: PartKind
    source: Source | None
    event: Event


class LastSteps(NamedTuple):
    edges: list[float]  # where the first begins, and where each ends
    bars: list[Bar]  # all that was timed in them


@dataclass(frozen=True)
class Account:
    seconds: float
    """The time of the run, without loopbench's own work."""
    parts: tuple[AccountPart, ...]
    """That time by kind. The parts add up to it."""
    step: Step | None
    """What the program repeats, such as a batch of training; null if it repeats nothing."""
    stopped: bool
    """Whether the program would have gone on."""
    last_steps: Annotated[LastSteps | None, Field(exclude=True)] = field(default=None, repr=False)

    def part(self, kind: PartKind) -> AccountPart:
        return next(part for part in self.parts if part.kind == kind)


def account_of(costs: RunCosts) -> Account:
    journal, steps, step = costs.journal, costs.steps, None
    if steps and costs.step_s:
        step = Step(costs.step_s, steps.count, journal.source_of(steps.anchor.stack))
    parts = tuple(_part(costs, kind) for kind in get_args(PartKind))
    return Account(journal.end.at, parts, step, journal.stopped, _last_steps(costs))


def _part(costs: RunCosts, kind: PartKind) -> AccountPart:
    own = costs.of(kind)
    seconds, recurring = total_s(own), recurring_s(own)
    lines = tuple(by_line(costs, own)[:_MOST_LINES])
    return AccountPart(kind, seconds, seconds - recurring, costs.in_a_step(recurring), lines)


def by_line(costs: RunCosts, some: Iterable[Cost]) -> list[TimedLine]:
    groups: dict[Source, list[Cost]] = {}
    for cost in some:
        if source := costs.source_of(cost):
            groups.setdefault(source, []).append(cost)
    lines = (
        TimedLine(source, total_s(group), costs.in_a_step(recurring_s(group)))
        for source, group in groups.items()
    )
    return sorted(lines, key=lambda line: (-line.step_seconds, -line.seconds))


def _last_steps(costs: RunCosts) -> LastSteps | None:
    if not (steps := costs.steps) or not costs.step_s:
        return None
    edges = [event.end for event in steps.anchor.last]
    if steps.anchor.kind == "op":
        edges = _without_gaps(edges, _SKIPPED * costs.step_s)
    timed = [a for a in costs.journal.activities if a.kind in TIMED]
    # Only the latest events of each activity are kept, so an earlier step would lack some.
    whole_from = max((a.last[0].start for a in timed if a.count > len(a.last)), default=0.0)
    edges = [edge for edge in edges if edge >= min(whole_from, edges[-2:][0])][-_DRAWN_STEPS - 1 :]
    if len(edges) < 2:
        return None
    bars = [
        Bar(kind, costs.journal.source_of(activity.stack), event)
        for kind in TIMED
        for activity in timed
        if activity.kind == kind
        for event in activity.last
        if edges[0] < event.start + event.seconds / 2 < edges[-1]
    ]
    return LastSteps(edges, bars)


def _without_gaps(edges: Sequence[float], longest_s: float) -> list[float]:
    gaps = (n for n in range(1, len(edges)) if edges[n] - edges[n - 1] > longest_s)
    return list(edges[max(gaps, default=0) :])
