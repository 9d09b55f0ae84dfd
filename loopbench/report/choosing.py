"""Picks the blocks and settings worth showing when there is no room for all, and names them."""

from collections.abc import Sequence
from typing import TypeVar

from loopbench.findings.results import BlockResult, SettingResult

T = TypeVar("T")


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


def most_varied(blocks: Sequence[BlockResult]) -> BlockResult | None:
    """The block whose prints came in the most orders; one with a forbidden order comes first."""

    def variety(block: BlockResult) -> tuple[bool, int, int]:
        prints = [printing for _, printing in block.printed]
        forbidden = any(printing.forbidden for printing in prints)
        return forbidden, sum(len(printing.counts) for printing in prints), block.planned.threads

    return max((block for block in blocks if block.printed), key=variety, default=None)


def gain(setting: SettingResult) -> float:
    """The speed-up where the verdict is that there is one, else 1."""
    estimate = setting.speedup
    return estimate.value if estimate and estimate.verdict == "faster" else 1.0


def most_parallel(blocks: Sequence[BlockResult]) -> BlockResult | None:
    """Of the blocks with a trace, the one that gained most, or else overlapped most."""

    def overlap(block: BlockResult) -> tuple[float, int, int]:
        widest = max(setting.in_flight or 0 for setting in block.settings)
        return max(map(gain, block.settings)), widest, block.planned.threads

    return max(filter(traced, blocks), key=overlap, default=None)


def traced(block: BlockResult) -> list[SettingResult]:
    return [s for s in block.settings if s.status == "ok" and s.timeline and len(s.timeline.ops)]


def place(block: BlockResult, setting: SettingResult) -> str:
    p = setting.parallel_iterations
    return ", ".join(filter(None, [f"parallel_iterations={p}" if p else "", block.label]))
