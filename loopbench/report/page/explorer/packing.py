"""Gathers an experiment's drawings, and packs as much of them as the page has room for."""

import base64
import gzip
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.report import choosing
from loopbench.report.figures.style import FAULT, OTHER
from loopbench.report.page.explorer.charts import Charts, DrawnLattice, DrawnOps, DrawnTimeline
from loopbench.report.page.explorer.marks import QuotedLine, Sources, shown
from loopbench.report.page.explorer.orders import DrawnOrders, Print, Prints, Room, SettingOrders
from loopbench.wording import count_text, counted, seconds, verdict, with_interval

_MOST_PRINTS = 1_000_000  # in all; more take seconds to write, and to open
_MOST_UNPACKED_BYTES = 40_000_000


class _Size(NamedTuple):
    blocks: int
    settings: int  # of a block
    room: Room


# The first that fits is used. The ends of long calls give way before any order does.
_SIZES = (
    _Size(24, 12, Room(sys.maxsize, 5000, 2000)),
    _Size(24, 12, Room(sys.maxsize, 1000, 400)),
    _Size(24, 12, Room(sys.maxsize, 200, 200)),
    _Size(8, 7, Room(5000, 200, 200)),
    _Size(8, 7, Room(1000, 200, 200)),
    _Size(8, 7, Room(300, 200, 200)),
    _Size(8, 7, Room(100, 200, 200)),
    _Size(3, 3, Room(20, 60, 80)),
    _Size(1, 3, Room(3, 60, 80)),
)


@dataclass(frozen=True)
class DrawnSetting:
    parallel_iterations: int
    facts: str
    ops: DrawnOps | None
    lattice: DrawnLattice | None
    timeline: DrawnTimeline | None
    orders: DrawnOrders | None = None


@dataclass(frozen=True)
class DrawnBlock:
    label: str
    settings: list[DrawnSetting]
    shares_axis: bool  # traced calls differ in length by chance, unless timing shows a gain
    scale: float  # how many of the timelines' unit make a second
    unit: str


@dataclass(frozen=True)
class Exploration:
    blocks: list[DrawnBlock]
    first_block: int
    first_setting: int  # a value of parallel_iterations
    prints: list[Print]
    sources: list[QuotedLine]
    left_out: str
    colours: dict[str, str]


def packed_exploration(
    experiment: ExperimentResult, most_bytes: int, with_timelines: bool = True
) -> str | None:
    """What the script draws: JSON, gzipped, in base64. None if there is nothing to draw, and
    empty if not even the least of it fits."""
    if not (opening := choosing.opening_case(experiment)):
        return None
    explorer = _Explorer(experiment, opening, with_timelines)
    for size in _SIZES:
        if not (exploration := explorer.exploration(size)):
            continue
        text = json.dumps(exploration, default=vars, separators=(",", ":")).encode()
        if len(text) <= _MOST_UNPACKED_BYTES:
            packed = base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()
            if len(packed) <= most_bytes:
                return packed
    return ""


class _Explorer:
    def __init__(
        self, experiment: ExperimentResult, opening: choosing.Case, with_timelines: bool
    ) -> None:
        self._experiment, self._opening = experiment, opening
        self._with_timelines = with_timelines
        self._sources = Sources()
        self._labels = choosing.print_lanes(experiment)
        parallel = choosing.most_parallel(experiment.blocks)
        self._ops = choosing.op_lanes(experiment, parallel) if parallel else []
        # By the id of a setting. They are the same at every size, and slow to make.
        self._charts: dict[int, DrawnSetting] = {}
        self._orders = {
            id(setting): SettingOrders(
                experiment, choosing.Case(block, setting), printing, self._labels, self._sources
            )
            for block in experiment.blocks
            for setting, printing in block.printed
        }

    def exploration(self, size: _Size) -> Exploration | None:
        """None if it would have too many prints."""
        drawable = [block for block in self._experiment.blocks if choosing.drawable(block)]
        blocks = choosing.spread_with(drawable, size.blocks, self._opening.block)
        chosen = [self._settings(block, size.settings) for block in blocks]
        orders = (self._orders.get(id(setting)) for settings in chosen for setting in settings)
        if sum(each.prints_in(size.room) for each in orders if each) > _MOST_PRINTS:
            return None
        prints = Prints()
        drawn = [
            self._block(block, settings, size.room, prints)
            for block, settings in zip(blocks, chosen, strict=True)
        ]
        kept, total = sum(map(len, chosen)), sum(len(block.sound) for block in drawable)
        left_out = (
            f"To stay small, the page has {kept:,} of {total:,} settings here. The run's "
            "summary.csv and tables have them all."
        )
        return Exploration(
            drawn,
            next(n for n, block in enumerate(blocks) if block is self._opening.block),
            self._opening.setting.parallel_iterations or 1,
            prints.all,
            self._sources.lines,
            left_out if kept < total else "",
            {"other": OTHER, "torn": FAULT},
        )

    def _settings(self, block: BlockResult, most: int) -> list[SettingResult]:
        if block is self._opening.block:
            return choosing.spread_with(block.sound, most, self._opening.setting)
        return choosing.spread(block.sound, most)

    def _block(
        self, block: BlockResult, settings: list[SettingResult], room: Room, prints: Prints
    ) -> DrawnBlock:
        ops = choosing.op_lanes(self._experiment, block)
        charts = Charts(block, ops, self._ops if self._with_timelines else None, self._sources)
        drawn = []
        for setting in settings:
            if id(setting) not in self._charts:
                self._charts[id(setting)] = self._charted(block, setting, charts)
            orders = self._orders.get(id(setting))
            drawn_orders = orders.drawn(room, prints) if orders else None
            drawn.append(replace(self._charts[id(setting)], orders=drawn_orders))
        ends = (bar.start + bar.length for s in drawn if s.timeline for bar in s.timeline.bars)
        gains = choosing.best_gain(block) > 1
        return DrawnBlock(
            shown(block.label), drawn, gains, *choosing.time_unit(max(ends, default=0))
        )

    def _charted(self, block: BlockResult, setting: SettingResult, charts: Charts) -> DrawnSetting:
        printing = setting.printing if setting.printing and setting.printing.lanes else None
        timeline = setting.timeline if setting.timeline and len(setting.timeline.ops) else None
        shows_ops = choosing.shows_ops(self._experiment, block)
        return DrawnSetting(
            setting.parallel_iterations or 1,
            " ".join(_facts(block, setting)),
            charts.op_order(timeline) if timeline and shows_ops else None,
            charts.lattice(printing) if printing else None,
            charts.timeline(timeline, setting.in_flight)
            if timeline and self._with_timelines
            else None,
        )


def _facts(block: BlockResult, setting: SettingResult) -> Iterator[str]:
    if (printing := setting.printing) and printing.lanes:
        count = printing.allowed_count
        possible = "" if count is None else f", of {count_text(count)} possible"
        yield f"{counted(len(printing.counts), 'order')} seen{possible}."
    elif not setting.timeline:
        yield "No call was traced at this setting."
    if (setting.in_flight or 0) > 1:
        yield f"Up to {setting.in_flight:,} iterations at once."
    if setting.time:
        gain = None if setting is block.baseline else setting.speedup
        against = f": {with_interval(gain)}, {verdict(gain)}" if gain else ""
        yield f"{seconds(setting.time.value)} a call{against}."
