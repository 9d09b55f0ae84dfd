"""A setting's drawings that no one order changes: the lattice, and the ops of the traced call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult
from loopbench.findings.timeline import Timeline
from loopbench.report import choosing
from loopbench.report.figures.style import OTHER, ink_on
from loopbench.report.page.explorer.marks import (
    LONGEST_TEXT,
    Lane,
    Pointable,
    Sources,
    coloured,
    shown,
)
from loopbench.wording import clipped, seconds

_MOST_OPS = 28  # of an order; few enough for each to show its number
_MOST_STEPS = 20  # along each side of a lattice
_MOST_ROWS = 24
_MOST_BARS = 400


@dataclass(frozen=True)
class Dot(Pointable):
    lane: int
    iteration: str


@dataclass(frozen=True)
class DrawnOps:
    title: str
    lanes: list[Lane]
    dots: list[Dot]


@dataclass(frozen=True)
class LatticeStep(Pointable):
    across: int
    up: int
    lane: int
    share: float  # of the calls


@dataclass(frozen=True)
class DrawnLattice:
    title: str
    labels: list[str]
    low: Sequence[int]
    high: Sequence[int]
    steps: list[LatticeStep]


@dataclass(frozen=True)
class Bar(Pointable):
    row: int
    start: float
    length: float
    lane: int  # -1 for an op that has no colour of its own


@dataclass(frozen=True)
class DrawnTimeline:
    title: str
    rows: str
    lanes: list[Lane]
    bars: list[Bar]
    is_untypical: bool  # it has no overlap, though other calls had, so it is shown only on request


class Charts:
    """Of one block. `ops` have a lane each, and `plotted` are those that the plots colour.
    With None, no op has a colour."""

    def __init__(
        self, block: BlockResult, ops: list[str], plotted: list[str] | None, sources: Sources
    ) -> None:
        self._block, self._ops, self._sources = block, ops, sources
        if plotted is None:
            self._lanes = [Lane(shown(op), OTHER, ink_on(OTHER)) for op in ops]
        else:
            self._lanes = coloured(ops, plotted if set(ops) & set(plotted) else ops)

    def op_order(self, timeline: Timeline) -> DrawnOps | None:
        ops = timeline.ops[timeline.ops["op"].isin(self._ops)]
        dots = [
            Dot(says, source, self._ops.index(op["op"]), str(op["iteration"]) if op["loop"] else "")
            for op, says, source in self._described(timeline, _first_of_each_loop(timeline, ops))
        ]
        title = f"The slowest ops of {timeline.shown}, as they started" + _cut(len(dots), len(ops))
        return DrawnOps(title, self._lanes, dots) if dots else None

    def lattice(self, printing: Printing) -> DrawnLattice | None:
        lattice, model = choosing.lattice_of(printing), self._block.model
        if not lattice or not model:
            return None
        taken: Counter[tuple[int, int, int]] = Counter()
        for order, calls in printing.counts.items():
            corner = [0, 0]
            for event in order:
                lane = lattice.lanes.index(event.label)
                if corner[lane] == _MOST_STEPS:
                    break
                taken[corner[0], corner[1], lane] += calls
                corner[lane] += 1
        sources = {event.label: source for event, source in model.sources.items()}
        total, steps = printing.counts.total(), []
        for (across, up, lane), calls in taken.items():
            label, other = lattice.lanes[lane], lattice.lanes[1 - lane]
            done, others = (up, across) if lane else (across, up)
            says = (
                f"In {calls:,} of {total:,} calls, print {done + 1} of {label} came after "
                f"{others} of {other}"
            )
            source = self._sources.place(sources.get(label))
            steps.append(
                LatticeStep(shown(says), source, across, up, lane, round(calls / total, 3))
            )
        low = [least for least in lattice.low[: _MOST_STEPS + 1] if least <= _MOST_STEPS]
        high = [min(most, _MOST_STEPS) for most in lattice.high[: len(low)]]
        whole = len(low) == len(lattice.low) and high[-1] == lattice.high[-1]
        title = "Every order as a path" + ("" if whole else " (first prints only)")
        title += ". A heavier step was seen more often."
        return DrawnLattice(title, list(map(shown, lattice.lanes)), low, high, steps)

    def timeline(self, timeline: Timeline, most_in_flight: int | None) -> DrawnTimeline:
        iterations, rows = timeline.outermost_iterations, choosing.timeline_rows(timeline)
        by_thread = rows == "thread"
        ops = timeline.ops.assign(row=timeline.ops["thread"] if by_thread else iterations)
        ops = ops[ops["row"] >= 0]
        early = ops.head(_MOST_BARS) if by_thread else ops[ops["row"] < _MOST_ROWS]
        longest = early.nlargest(_MOST_BARS, "duration_s").sort_index()
        start = longest["start_s"].min()
        bars = [
            Bar(
                says,
                source,
                int(op["row"]),
                round(op["start_s"] - start, 8),
                round(op["duration_s"], 8),
                self._ops.index(op["op"]) if op["op"] in self._ops else -1,
            )
            for op, says, source in self._described(timeline, longest)
        ]
        part = _cut(len(bars), len(ops))
        if not (part or by_thread):
            part = "; the last row is the check of the condition that ends the loop"
        title = f"When each op ran in {timeline.shown}{part}. Tracing slows a call."
        most, widest = timeline.in_flight, most_in_flight or 1
        if most:
            had = f"up to {most:,} iterations at once" if most > 1 else "no overlap"
            others = f", where untraced calls had up to {widest:,} at once" if most < widest else ""
            title += f" This one had {had}{others}."
        return DrawnTimeline(title, rows, self._lanes, bars, most == 1 < widest)

    def _described(
        self, timeline: Timeline, ops: pd.DataFrame
    ) -> Iterator[tuple[dict[Any, Any], str, int | None]]:
        for op in ops.to_dict("records"):
            node = timeline.graph.nodes.get(op["node"])
            says = (
                f"{clipped(op['op'], LONGEST_TEXT // 2)} took "
                f"{seconds(op['duration_s'])} on thread {op['thread']}"
            )
            if op["loop"]:
                says += f", in iteration {op['iteration']}"
            yield op, shown(says), self._sources.place(node.source if node else None)


def _first_of_each_loop(timeline: Timeline, ops: pd.DataFrame) -> pd.DataFrame:
    """A gradient's loop starts after the forward one, whose ops would take all the room."""
    if len(ops) <= _MOST_OPS:
        return ops
    around = {loop: timeline.graph.nesting(loop)[0] for loop in timeline.graph.loops}
    outermost = ops["loop"].map(around | {"": ""})
    return ops.groupby(outermost).head(_MOST_OPS // outermost.nunique())


def _cut(drawn: int, total: int) -> str:
    return f" ({drawn} of {total:,} ops)" if drawn < total else ""
