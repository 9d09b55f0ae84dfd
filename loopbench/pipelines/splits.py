"""Decides which of the parts that a program cut from a dataset were meant to be disjoint."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from loopbench.graph.body import closure
from loopbench.protocol.splits import SplitStep, path_to

CUTS = ("take", "skip", "shard")


class _Part(NamedTuple):
    """The positions from `start` to `end` of what the step `of` delivers, or one of its shards."""

    step: int
    of: int | None
    start: int
    end: float
    shards: int = 0


def disjoint_pairs(steps: list[SplitStep], reads: list[int]) -> list[tuple[int, int]]:
    """Shards of one count, and ranges of which one begins where another ends.

    So a `take` by itself is part of no split, and nor are two looks at one element each.
    """
    paths = [path_to(read, steps) for read in set(reads)]
    parts = [_part(n, steps) for n in sorted(set().union(*paths)) if steps[n].kind in CUTS]
    read_through = {n for path in paths for n in _less_peek(path, steps)}
    meeting = [
        (a, b)
        for a, b in itertools.permutations(parts, 2)
        if _meet(a, b) and read_through & {a.step, b.step}
    ]
    links = [(a, b) for a, b in meeting if a.of == b.of]
    # Upstreams that are only built alike may be the folds of a cross-validation, each split whole.
    whole = {a.of for a, _ in links}
    links += [
        (a, b)
        for a, b in meeting
        if not whole & {a.of, b.of} and _recipe(a.of, steps) == _recipe(b.of, steps)
    ]
    following = {part: [b for a, b in links if a == part] for part in parts}
    return [
        (part.step, later.step)
        for part in parts
        for later in closure(following[part], following.__getitem__)
    ]


def _part(last: int, steps: list[SplitStep]) -> _Part:
    if steps[last].kind == "shard":
        shards, index = steps[last].numbers
        return _Part(last, steps[last].before, index, index + 1, shards)
    path = path_to(last, steps)
    run: list[SplitStep] = []
    while path and steps[path[-1]].kind in ("take", "skip", "cache"):
        run.insert(0, steps[path.pop()])
    start, end = 0, math.inf
    for step in run:
        if step.kind == "skip":
            start += step.numbers[0]
        elif step.kind == "take":
            end = min(end, start + step.numbers[0])
    return _Part(last, path[-1] if path else None, start, end)


def _meet(first: _Part, second: _Part) -> bool:
    if first.shards != second.shards:
        return False
    if first.shards:
        return first.start < second.start
    return first.start < first.end == second.start < second.end


def _less_peek(path: list[int], steps: list[SplitStep]) -> Iterator[int]:
    """The steps of a pass, without the cuts that only lead up to a take(1)."""
    for _, group in itertools.groupby(path, lambda n: steps[n].kind in CUTS):
        run = list(group)
        if not any((steps[n].kind, steps[n].numbers) == ("take", (1,)) for n in run):
            yield from run


def _recipe(last: int | None, steps: list[SplitStep]) -> list[tuple[str, tuple[int, ...]]]:
    """The steps up to this one, whichever way they shuffle."""
    built = (steps[n] for n in path_to(last, steps))
    return [(step.kind, () if step.kind == "shuffle" else step.numbers) for step in built]
