"""The orders that one setting allows, and what `loopbench orders` answers with."""

import bisect
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import field_serializer

from loopbench.answers import Answer
from loopbench.orders.claims import Claim
from loopbench.orders.counting import Counted, TooLarge, every_order
from loopbench.orders.events import Event, Order
from loopbench.orders.identify import chained
from loopbench.orders.left_out import LeftOutPrint
from loopbench.orders.missing import MissingDependency
from loopbench.orders.violation import Violation
from loopbench.orders.words import TOO_LARGE
from loopbench.protocol.evidence import Mode
from loopbench.protocol.loop_graph import Source
from loopbench.wording import count_json

_MOST_EXPLAINED = 8  # of the events that come too early in one order


@dataclass(frozen=True)
class Lattice:
    """After k events of the first lane, from low[k] to high[k] of the second can have happened."""

    lanes: tuple[str, str]
    low: tuple[int, ...]
    high: tuple[int, ...]


@dataclass
class Allowed:
    """Get one from `OrderModel.at`.

    There are three degrees of knowledge. If `checkable`, no call can break `needs`, so what
    `forbidden` says holds. If also `exact`, every order that keeps `needs` can happen, and there
    is a listing, a lattice and claims. If the model is also small enough, there is a `count` and
    a sample. `unknown` says why there is no count.
    """

    events: Order = ()
    needs: Sequence[int] = ()  # for each event, the bitset of all that must precede it
    labels: tuple[str, ...] = ()
    doubt: str | None = None  # why it is not exact
    explain: Callable[[int, int], Violation] | None = None  # of an event and a set that it needs
    settle: Callable[[], list[Claim]] = list
    _violations: dict[tuple[int, int], Violation] = field(default_factory=dict, repr=False)

    @property
    def checkable(self) -> bool:
        return self.explain is not None

    @property
    def exact(self) -> bool:
        return self.doubt is None

    @property
    def count(self) -> int | None:
        return self._counted.count if self._counted else None

    @property
    def unknown(self) -> str | None:
        return None if self._counted else self.doubt or TOO_LARGE

    def listing(self, most: int | None = None) -> Iterator[Order]:
        """Distinct orders, made as they are asked for; it needs no count."""
        orders = every_order(self.needs) if self.exact else iter(())
        return map(self._order, itertools.islice(orders, most))

    def sample(self, n: int, seed: int = 0) -> list[Order]:
        """Independent draws, each order as likely as any other. Empty if there is no count."""
        generator, counted = random.Random(seed), self._counted
        return [self._order(counted.sample(generator)) for _ in range(n)] if counted else []

    def forbidden(self, events: Sequence[Event]) -> Violation | None:
        """Why an order of the model's events, or the start of one, cannot happen.

        None if it can, and also if the model is not `checkable`.
        """
        if self.explain is None:
            return None
        numbers, needs = self._numbers, self.needs
        seen, broken = 0, []
        for event in events:
            number = numbers[event]
            if (met := needs[number] & seen) != needs[number]:
                broken.append((number, needs[number] ^ met))
                if len(broken) == _MOST_EXPLAINED:
                    break
            seen |= 1 << number
        for key in broken:
            if key not in self._violations:
                self._violations[key] = self.explain(*key)
        found = (self._violations[key] for key in broken)
        return min(found, key=lambda violation: len(violation.links), default=None)

    def claims(self) -> list[Claim]:
        return self.settle() if self.exact else []

    def lattice(self) -> Lattice | None:
        return lattice_of(self.events, self.needs, self.labels) if self.exact else None

    @cached_property
    def _counted(self) -> Counted | None:
        try:
            return Counted(self.needs) if self.exact else None
        except TooLarge:
            return None

    @cached_property
    def _numbers(self) -> dict[Event, int]:
        return {event: number for number, event in enumerate(self.events)}

    def _order(self, numbers: list[int]) -> Order:
        return tuple(map(self.events.__getitem__, numbers))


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


@dataclass(frozen=True)
class CountedPrint:
    source: Source | None
    """The line that made the print."""
    first_text: str
    """What follows the label, the first time that it prints."""


@dataclass(frozen=True)
class AllowedOrders(Answer):
    experiment: str
    """The name of the experiment."""
    mode: Mode | None
    """How the program is run."""
    params: dict[str, Any]
    """The keyword arguments of the program's function."""
    parallel_iterations: int | None
    """The value that the orders are for; null if none was given and the loops do not share one."""
    windows: dict[str, int]
    """The parallel_iterations of each loop that ran."""
    allowed: int | None
    """How many orders can happen; null if that is unknown. A count of over 4,000 digits is a string
    of digits."""
    unknown: str | None
    """Why `allowed` is null."""
    traced: bool
    """Whether the events are ops, not prints."""
    events: dict[str, int]
    """How many events of each label a call has."""
    claims: list[Claim]
    """The statements about each loop's counter."""
    orders: list[str]
    """The orders from `--list`."""
    sample: list[str]
    """The orders from `--sample`."""
    prints: dict[str, CountedPrint]
    """Each print, by its label; empty for ops, and for an eager program."""
    missing: list[MissingDependency]
    """The dependencies that it would take to give the prints one order."""
    left_out: list[LeftOutPrint]
    """The prints that `allowed` does not cover."""

    @field_serializer("allowed")
    def _count_that_json_can_hold(self, count: int | None) -> int | str | None:
        return count_json(count)
