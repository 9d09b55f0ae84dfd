"""What the page's script draws for each setting: some orders, the lattice and a timeline.

Every text is worded here, and the script only places it. Its field names are the script's too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.findings.timeline import Timeline
from loopbench.protocol.loop_graph import Source
from loopbench.report import choosing
from loopbench.report.text import printable
from loopbench.wording import clipped, count_text, counted, seconds, verdict, with_interval

_MOST_BLOCKS = 8
_MOST_SETTINGS = 7
_MOST_EVENTS = 60  # of an order
_MOST_OPS = 28  # of an order; few enough for each to show its number
_MOST_STEPS = 20  # along each side of a lattice
_MOST_ROWS = 24
_MOST_BARS = 400
_LONGEST_TEXT = 160


@dataclass(frozen=True)
class Pointable:
    """What the reader is told on pointing at something."""

    says: str
    source: int | None  # its place in `Exploration.sources`


@dataclass(frozen=True)
class Dot(Pointable):
    lane: int
    iteration: str


@dataclass(frozen=True)
class DrawnCall:
    title: str
    lanes: list[str]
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
    lanes: list[str]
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
    lanes: list[str]
    bars: list[Bar]


@dataclass(frozen=True)
class DrawnSetting:
    parallel_iterations: int
    facts: str
    calls: list[DrawnCall]
    region: DrawnLattice | None
    chart: DrawnTimeline | None


@dataclass(frozen=True)
class DrawnBlock:
    label: str
    settings: list[DrawnSetting]
    shares_axis: bool  # traced calls differ in length by chance, unless timing shows a gain
    scale: float  # how many of the timelines' unit make a second
    unit: str


@dataclass(frozen=True)
class QuotedLine:
    place: str
    text: str


@dataclass(frozen=True)
class Exploration:
    blocks: list[DrawnBlock]
    first: int  # the block to show first
    sources: list[QuotedLine]


def exploration_json(experiment: ExperimentResult) -> str | None:
    """What the script draws, as JSON that is safe inside a script element."""
    if not (first := choosing.main_block(experiment)):
        return None
    drawable = [block for block in experiment.blocks if block.printed or choosing.traced(block)]
    chosen = choosing.spread_with(drawable, _MOST_BLOCKS, first)
    explorer = _Explorer(experiment)
    blocks = [explorer.block(block) for block in chosen]
    place = next(n for n, block in enumerate(chosen) if block is first)
    whole = Exploration(blocks, place, list(explorer.sources))
    return htmlsafe_json_dumps(whole, default=vars, separators=(",", ":"))


class _Explorer:
    def __init__(self, experiment: ExperimentResult) -> None:
        self._experiment = experiment
        self.sources: dict[QuotedLine, int] = {}

    def block(self, block: BlockResult) -> DrawnBlock:
        chosen = choosing.spread(block.sound, _MOST_SETTINGS)
        lanes = choosing.op_lanes(self._experiment, block)
        settings = [self._setting(block, setting, lanes) for setting in chosen]
        ends = (bar.start + bar.length for s in settings if s.chart for bar in s.chart.bars)
        gains = choosing.best_gain(block) > 1
        return DrawnBlock(
            _text(block.label), settings, gains, *choosing.time_unit(max(ends, default=0))
        )

    def _setting(self, block: BlockResult, setting: SettingResult, ops: list[str]) -> DrawnSetting:
        printing = setting.printing if setting.printing and setting.printing.lanes else None
        timeline = setting.timeline if setting.timeline and len(setting.timeline.ops) else None
        if timeline and choosing.shows_ops(self._experiment, block):
            calls = [self._traced_call(timeline, ops)]
        else:
            calls = list(self._printed_calls(block, printing)) if printing else []
        return DrawnSetting(
            setting.parallel_iterations or 1,
            " ".join(_facts(block, setting, printing)),
            [call for call in calls if call.dots],
            self._region(block, printing) if printing else None,
            self._chart(timeline, ops) if timeline else None,
        )

    def _source(self, source: Source | None) -> int | None:
        if source is None:
            return None
        line = QuotedLine(_text(str(source)), _text(source.text))
        return self.sources.setdefault(line, len(self.sources))

    def _printed_calls(self, block: BlockResult, printing: Printing) -> Iterator[DrawnCall]:
        telling = choosing.telling_orders(block, printing)
        lanes = choosing.print_lanes(order for order, _ in telling)
        sources = block.model.sources if block.model and printing.numbered else {}
        for order, title in telling:
            records = printing.calls.outputs[printing.order_of.index(order)].records
            pairs = [pair for pair in zip(order, records, strict=True) if pair[0].label in lanes]
            dots = []
            for event, record in pairs[:_MOST_EVENTS]:
                number = ".".join(map(str, event.iteration))
                lead = "Iteration" if printing.numbered else "Record"
                who = f"{lead} {number}" if number else "An op outside the loop"
                says = _text(f"{who} printed {record.label} {record.text}")
                dots.append(
                    Dot(says, self._source(sources.get(event)), lanes.index(event.label), number)
                )
            yield DrawnCall(
                title + _cut(len(dots), len(order), "prints"), list(map(_text, lanes)), dots
            )

    def _traced_call(self, timeline: Timeline, lanes: list[str]) -> DrawnCall:
        ops = timeline.ops[timeline.ops["op"].isin(lanes)]
        dots = [
            Dot(says, source, lanes.index(op["op"]), str(op["iteration"]) if op["loop"] else "")
            for op, says, source in self._described(timeline, _first_of_each_loop(timeline, ops))
        ]
        title = f"the slowest ops of {timeline.shown}" + _cut(len(dots), len(ops), "ops")
        return DrawnCall(title, list(map(_text, lanes)), dots)

    def _described(
        self, timeline: Timeline, ops: pd.DataFrame
    ) -> Iterator[tuple[dict[Any, Any], str, int | None]]:
        for op in ops.to_dict("records"):
            node = timeline.graph.nodes.get(op["node"])
            says = (
                f"{clipped(op['op'], _LONGEST_TEXT // 2)} ({op['type']}) took "
                f"{seconds(op['duration_s'])} on thread {op['thread']}"
            )
            if op["loop"]:
                says += f", in iteration {op['iteration']}"
            yield op, _text(says), self._source(node.source if node else None)

    def _region(self, block: BlockResult, printing: Printing) -> DrawnLattice | None:
        lattice = choosing.lattice_of(printing)
        if not lattice or not block.model:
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
        sources = {event.label: source for event, source in block.model.sources.items()}
        total, steps = printing.counts.total(), []
        for (across, up, lane), calls in taken.items():
            label, other = lattice.lanes[lane], lattice.lanes[1 - lane]
            done, others = (up, across) if lane else (across, up)
            says = (
                f"In {calls:,} of {total:,} calls, print {done + 1} of {label} came after "
                f"{others} of {other}"
            )
            source = self._source(sources.get(label))
            steps.append(
                LatticeStep(_text(says), source, across, up, lane, round(calls / total, 3))
            )
        low = [least for least in lattice.low[: _MOST_STEPS + 1] if least <= _MOST_STEPS]
        high = [min(most, _MOST_STEPS) for most in lattice.high[: len(low)]]
        whole = len(low) == len(lattice.low) and high[-1] == lattice.high[-1]
        title = "Every order as a path: possible in grey, seen in blue"
        if not whole:
            title += " (first prints only)"
        return DrawnLattice(title, list(map(_text, lattice.lanes)), low, high, steps)

    def _chart(self, timeline: Timeline, lanes: list[str]) -> DrawnTimeline:
        iterations, rows = timeline.outermost_iterations, choosing.timeline_rows(timeline)
        by_thread = rows == "thread"
        ops = timeline.ops.assign(row=timeline.ops["thread"] if by_thread else iterations)
        ops = ops[ops["row"] >= 0]
        early = ops.head(_MOST_BARS) if by_thread else ops[ops["row"] < _MOST_ROWS]
        shown = early.nlargest(_MOST_BARS, "duration_s").sort_index()
        start = shown["start_s"].min()
        bars = [
            Bar(
                says,
                source,
                int(op["row"]),
                round(op["start_s"] - start, 8),
                round(op["duration_s"], 8),
                lanes.index(op["op"]) if op["op"] in lanes else -1,
            )
            for op, says, source in self._described(timeline, shown)
        ]
        part = _cut(len(bars), len(ops), "ops")
        if not (part or by_thread):
            part = "; the last row is the check of the condition that ends the loop"
        return DrawnTimeline(
            f"When each op ran in {timeline.shown}{part}", rows, list(map(_text, lanes)), bars
        )


def _facts(block: BlockResult, setting: SettingResult, printing: Printing | None) -> Iterator[str]:
    if printing:
        count = printing.allowed_count
        possible = "" if count is None else f", of {count_text(count)} possible"
        yield f"{counted(len(printing.counts), 'order')} seen{possible}."
    if (setting.in_flight or 0) > 1:
        yield f"Up to {setting.in_flight:,} iterations at once."
    if setting.time:
        gain = None if setting is block.baseline else setting.speedup
        against = f": {with_interval(gain)}, {verdict(gain)}" if gain else ""
        yield f"{seconds(setting.time.value)} a call{against}."
    if not (printing or setting.timeline):
        yield "No call was traced at this setting."


def _first_of_each_loop(timeline: Timeline, ops: pd.DataFrame) -> pd.DataFrame:
    """A gradient's loop starts after the forward one, whose ops would take all the room."""
    if len(ops) <= _MOST_OPS:
        return ops
    around = {loop: timeline.graph.nesting(loop)[0] for loop in timeline.graph.loops}
    outermost = ops["loop"].map(around | {"": ""})
    return ops.groupby(outermost).head(_MOST_OPS // outermost.nunique())


def _cut(shown: int, total: int, what: str) -> str:
    return f" ({shown} of {total:,} {what})" if shown < total else ""


def _text(text: str) -> str:
    return printable(clipped(text, _LONGEST_TEXT))
