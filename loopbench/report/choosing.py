"""What each picture shows: which blocks, settings, calls and ops.

The plots and the page's explorer both ask here, so they show the same things. They differ only in
how many they have room for.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.findings.timeline import Timeline
from loopbench.orders.allowed import Lattice
from loopbench.orders.events import Order
from loopbench.speed.options.answer import Option, Tuning
from loopbench.thresholds import VAGUE_IF_CLEAR

MOST_LANES = 6  # each has a colour of its own
_USUAL_OP_LANES = 4
_MOST_HIDDEN = 0.5  # of a call's work, by a timeline that has a row for each iteration
T = TypeVar("T")
TimelineRows = Literal["iteration", "thread"]


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def spread_with(items: Sequence[T], most: int, wanted: T) -> list[T]:
    if len(items) <= most:
        return list(items)
    others = spread([item for item in items if item is not wanted], most - 1)
    kept = {id(item) for item in (wanted, *others)}
    return [item for item in items if id(item) in kept]


def main_block(experiment: ExperimentResult) -> BlockResult | None:
    """The block whose orders a reader sees first."""
    varied, parallel = most_varied(experiment.blocks), most_parallel(experiment.blocks)
    return (parallel or varied) if experiment.experiment.scope else (varied or parallel)


def shows_ops(experiment: ExperimentResult, block: BlockResult) -> bool:
    """Whether the block's orders are of its traced ops, and not of its prints."""
    return bool(traced(block)) and bool(experiment.experiment.scope or not block.printed)


def most_varied(blocks: Sequence[BlockResult]) -> BlockResult | None:
    """The block whose prints came in the most orders; one with a forbidden order comes first."""

    def variety(block: BlockResult) -> tuple[bool, int, int]:
        prints = [printing for _, printing in block.printed]
        forbidden = any(printing.forbidden for printing in prints)
        return forbidden, sum(len(printing.counts) for printing in prints), block.planned.threads

    return max((block for block in blocks if block.printed), key=variety, default=None)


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
    """Of the traced settings. Where none is faster, the highest stands for the fastest."""
    lowest, *others = traced(block)
    if not others:
        return [lowest]
    return [lowest, max(reversed(others), key=lambda pair: _gain(pair[0]))]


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


def print_lanes(orders: Iterable[Order]) -> list[str]:
    """The labels that print most often."""
    counts = Counter(event.label for order in orders for event in order)
    return sorted(label for label, _ in counts.most_common(MOST_LANES))


def op_lanes(experiment: ExperimentResult, block: BlockResult) -> list[str]:
    """The slowest ops at the lowest setting. A scope shows that the user wants to see more."""
    most = MOST_LANES if experiment.experiment.scope else _USUAL_OP_LANES
    return next((timeline.lanes(most) for _, timeline in traced(block)), [])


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
