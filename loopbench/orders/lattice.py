"""The region in which an order of two lanes can lie, drawn as a path with a step an event."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from loopbench.orders.events import Order
from loopbench.orders.identify import chained


@dataclass(frozen=True)
class Lattice:
    """After k events of the first lane, from low[k] to high[k] of the second can have happened."""

    lanes: tuple[str, str]
    low: tuple[int, ...]
    high: tuple[int, ...]


def lattice_of(events: Order, needs: Sequence[int], labels: Sequence[str]) -> Lattice | None:
    """None unless there are two lanes and one keeps its order. The earlier label goes first."""
    for first, second in itertools.permutations(labels) if len(labels) == 2 else ():
        across = [number for number, event in enumerate(events) if event.label == first]
        if not chained(needs, across):
            continue
        mask = sum(1 << number for number in across)
        waits = sorted(
            (needs[number] & mask).bit_count()
            for number, event in enumerate(events)
            if event.label == second
        )
        low = (0, *((needs[number] & ~mask).bit_count() for number in across))
        high = tuple(bisect.bisect_right(waits, done) for done in range(len(across) + 1))
        return Lattice((first, second), low, high)
    return None
