"""What each picture shows: which blocks, settings, calls and ops.

The plots and the page's explorer both ask here, so they show the same things. They differ only in
how many they have room for.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar

from loopbench.findings.overview import most_varied_first
from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.findings.timeline import Timeline
from loopbench.orders.allowed import Lattice
from loopbench.orders.events import Order
from loopbench.speed.headline import SettingEffect, headline
from loopbench.speed.options.answer import Option, Tuning
from loopbench.thresholds import VAGUE_IF_CLEAR

MOST_LANES = 6  # each has a colour of its own
_USUAL_OP_LANES = 4
_MOST_HIDDEN = 0.5  # of a call's work, by a timeline that has a row for each iteration
T = TypeVar("T")
TimelineRows = Literal["iteration", "thread"]


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most or most < 2:
        return list(items[:most])
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def spread_with(items: Sequence[T], most: int, wanted: T) -> list[T]:
    if len(items) <= most:
        return list(items)
    others = spread([item for item in items if item is not wanted], most - 1)
    kept = {id(item) for item in (wanted, *others)}
    return [item for item in items if id(item) in kept]


class Case(NamedTuple):
    block: BlockResult
    setting: SettingResult


def opening_case(experiment: ExperimentResult) -> Case | None:
    """The case that the headlines name. Each, from the first down, narrows the choice to its
    blocks and then to its settings, as far as those above it allow."""
    cases = [Case(block, setting) for block in experiment.blocks for setting in drawable(block)]
    for settings in _by_interest(experiment):
        named = set(map(id, settings))
        blocks = {id(b) for b in experiment.blocks if named.intersection(map(id, b.settings))}
        cases = [case for case in cases if id(case.block) in blocks] or cases
        cases = [case for case in cases if id(case.setting) in named] or cases
    return cases[-1] if cases else None


def _by_interest(experiment: ExperimentResult) -> Iterator[Iterable[SettingResult]]:
    """A forbidden order is a problem, which stands above the headlines."""
    yield (s for s in experiment.settings if s.printing and s.printing.forbidden)
    yield from experiment.headline_settings
    parallel = [block.sound] if (block := most_parallel(experiment.blocks)) else []
    varied = [block.sound for block in most_varied_first(experiment.blocks)]
    yield from (parallel + varied if experiment.experiment.scope else varied + parallel)


def drawable(block: BlockResult) -> list[SettingResult]:
    """The settings that printed something or were traced."""
    shown = {id(setting) for setting, _ in (*block.printed, *traced(block))}
    return [setting for setting in block.settings if id(setting) in shown]


def nearest_drawable(block: BlockResult, parallel_iterations: int) -> SettingResult | None:
    def distance(setting: SettingResult) -> float:
        return abs(math.log((setting.parallel_iterations or 1) / parallel_iterations))

    return min(drawable(block), key=distance, default=None)


def main_block(experiment: ExperimentResult) -> BlockResult | None:
    """The block whose orders a reader sees first."""
    return case.block if (case := opening_case(experiment)) else None


def shows_ops(experiment: ExperimentResult, block: BlockResult) -> bool:
    """Whether the block's orders are of its traced ops, and not of its prints."""
    return bool(traced(block)) and bool(experiment.experiment.scope or not block.printed)


def most_varied(blocks: Sequence[BlockResult]) -> BlockResult | None:
    """The block whose prints came in the most orders; one with a forbidden order comes first."""
    ranked = most_varied_first(blocks)
    broken = (b for b in ranked if any(printing.forbidden for _, printing in b.printed))
    return next(broken, next(iter(ranked), None))


def most_parallel(blocks: Sequence[BlockResult]) -> BlockResult | None:
    """Of the blocks with a trace, the one that gained most, or else overlapped most."""

    def overlap(block: BlockResult) -> tuple[float, int, int]:
        widest = max(setting.in_flight or 0 for setting in block.settings)
        return best_gain(block), widest, block.planned.threads

    return max(filter(traced, blocks), key=overlap, default=None)


def contrasts(experiment: ExperimentResult, shown: BlockResult) -> list[BlockResult]:
    """The same program with the fewest threads, and in each other mode."""
    alike = (b for b in experiment.blocks if b.printed and b.planned.params == shown.planned.params)
    by_threads = sorted(alike, key=lambda block: -block.planned.threads)
    fewest = {block.settings[0].mode: block for block in by_threads}
    return [block for block in fewest.values() if block is not shown]


def best_gain(block: BlockResult) -> float:
    return max(map(_gain, block.settings))


def _gain(setting: SettingResult) -> float:
    """The speed-up where the verdict is that there is one, else 1."""
    estimate = setting.speedup
    return estimate.value if estimate and estimate.verdict == "faster" else 1.0


def traced(block: BlockResult) -> list[tuple[SettingResult, Timeline]]:
    return [(s, s.timeline) for s in block.sound if s.timeline and len(s.timeline.ops)]


def lowest_and_fastest(block: BlockResult) -> list[tuple[SettingResult, Timeline]]:
    """Of the traced settings. The fastest is the one that the block's headline names, and where
    none is faster, the highest."""
    lowest, *others = traced(block)
    if not others:
        return [lowest]
    speed = headline(block.gains)
    named = speed.parallel_iterations if speed and speed.effect == SettingEffect.HELPS else None
    return [lowest, next((p for p in others if p[0].parallel_iterations == named), others[-1])]


def place(block: BlockResult, setting: SettingResult) -> str:
    p = setting.parallel_iterations
    return ", ".join(filter(None, [f"parallel_iterations={p}" if p else "", block.label]))


class NamedOrder(NamedTuple):
    order: Order
    name: str


def telling_orders(block: BlockResult, printing: Printing) -> list[NamedOrder]:
    """The commonest order, the most unusual one, and that of the first call if it is neither."""
    ranked = [order for order, _ in printing.counts.most_common()]
    total = printing.counts.total()
    if len(ranked) == 1 and not printing.forbidden:
        name = f"the order of all {total:,} calls" if total > 1 else "the one call"
        return [NamedOrder(ranked[0], name)]
    all_as_common = printing.counts[ranked[0]] == printing.counts[ranked[-1]]
    names = {ranked[0]: "one order" if all_as_common else "the commonest order"}
    if unusual := _unusual_order(block, printing):
        names[unusual.order] = unusual.name
    # A session's first call can behave differently from its later ones.
    if first := printing.order_of[printing.calls.output_of[0]]:
        names.setdefault(first, "the order of the first (cold) call")
    if len(names) == 1:
        names.setdefault(ranked[-1], "another order" if all_as_common else "the rarest order")
    return [
        NamedOrder(order, f"{name}, in {printing.counts[order]:,} of {total:,} calls")
        for order, name in names.items()
    ]


def most_telling_order(block: BlockResult, printing: Printing) -> NamedOrder:
    """For where there is room for only one."""
    telling, unusual = telling_orders(block, printing), _unusual_order(block, printing)
    return next(
        (named for named in telling if unusual and named.order == unusual.order), telling[0]
    )


def _unusual_order(block: BlockResult, printing: Printing) -> NamedOrder | None:
    """A forbidden order, or else one with the most iterations in flight."""
    ranked = [order for order, _ in printing.counts.most_common()]
    if forbidden := next((order for order in ranked if order in printing.forbidden), None):
        return NamedOrder(forbidden, "an order that the graph should rule out")
    if (model := block.model) and (most := printing.in_flight or 1) > 1:
        widest = next(order for order in ranked if model.in_flight(order) == most)
        return NamedOrder(widest, f"an order with {most:,} iterations at once")
    return None


def print_lanes(experiment: ExperimentResult) -> list[str]:
    """The labels that print most often in the main block. Each one's place is its colour."""
    counts: Counter[str] = Counter()
    if main := main_block(experiment):
        for block in (main, *contrasts(experiment, main)):
            for _, printing in block.printed:
                counts.update(event.label for event in printing.counts.most_common(1)[0][0])
    return sorted(label for label, _ in counts.most_common(MOST_LANES))


def op_lanes(experiment: ExperimentResult, block: BlockResult) -> list[str]:
    """The prints, and the slowest ops at the lowest setting.

    A scope shows that the user wants to see more ops, and no order of prints is then drawn.
    """
    labels = print_lanes(experiment) if block.printed and not experiment.experiment.scope else []
    most = MOST_LANES if experiment.experiment.scope else _USUAL_OP_LANES + len(labels)
    timelines = (timeline for _, timeline in traced(block))
    return next((timeline.lanes(min(most, MOST_LANES), labels) for timeline in timelines), [])


def lattice_of(printing: Printing) -> Lattice | None:
    return printing.allowed.lattice() if printing.allowed and printing.checked else None


def timeline_rows(timeline: Timeline, most_hidden: float = _MOST_HIDDEN) -> TimelineRows:
    """Rows by iteration show only the ops of outermost loops, which may be too few of them."""
    durations = timeline.ops["duration_s"]
    hidden = durations[timeline.outermost_iterations < 0].sum()
    return "thread" if hidden >= most_hidden * durations.sum() else "iteration"


def time_unit(seconds: float) -> tuple[float, str]:
    """The unit that suits a time, and how many of it make a second."""
    if seconds >= 2:
        return 1, "s"
    return (1e3, "ms") if seconds >= 2e-3 else (1e6, "µs")


def timed_options(answer: Tuning) -> list[Option]:
    return [option for option in answer.options if option.status == "ok"]


def has_interval(option: Option) -> bool:
    """Whether the option's interval is narrow enough to be worth showing."""
    return bool(option.high and option.speedup and option.high <= VAGUE_IF_CLEAR * option.speedup)
