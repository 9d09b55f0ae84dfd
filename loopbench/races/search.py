"""Looks for an order that changes the outcome, and narrows it down to one swap of two steps.

Every order on the way from the serial one to one that differs is itself allowed, and neighbours
differ in one swap. So bisection ends at two steps whose order alone decides the outcome, and no
innocent state is blamed along with them.
"""

import itertools
import operator
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from loopbench.graph.effects import has
from loopbench.graph.shared_state import Pair
from loopbench.protocol.evidence import Access, ForcedCall
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.races.accesses import Accesses, members

MOST_RACES = 6
_SHUFFLES = 3
_MOST_STALLS = 8  # each costs a wait
_REPEATS = 4
_MOST_BLAMED_ALONE = 6


class Outcome(ForcedCall):
    """What one call left behind, when it was forced from the starting state."""

    error: str | None = None  # if the program raised
    floats: Path | None = None  # an .npz of the floating-point values, by the digests' keys


class Runtime(Protocol):
    def once(self, order: Sequence[Access]) -> Outcome:
        """Forces the order once, in a fresh process."""

    def in_turn(self, orders: Sequence[Sequence[Access]]) -> list[Outcome]:
        """Forces the orders in one process. That is quicker, but cannot restore Python's state or
        a queue between them."""


@dataclass(frozen=True)
class Race:
    steps: tuple[int, int]  # in serial order
    witness: tuple[list[Access], list[Access]] | None  # None if the steps have to overlap
    outcomes: tuple[Outcome, Outcome]
    differing: list[str]  # keys of the digests


class RaceSearch:
    def __init__(self, accesses: Accesses, runtime: Runtime, repeats: int, sweeps: int) -> None:
        """Each witness is repeated `repeats` times. Up to `sweeps` extra orders are tried, to swap
        the steps that the first few orders left in place."""
        self._accesses, self._runtime, self._repeats = accesses, runtime, repeats
        self._serial = list(range(len(accesses.steps)))
        self._outcomes: dict[tuple[Access, ...], Outcome] = {}
        self._noisy: set[str] | None = None  # what differs between two calls in one order
        self.unrepeatable = False
        self._sweeps = sweeps
        self._unswapped: list[int] = []  # for each step, the earlier ones that it has yet to pass
        self._swappable = 0

    @property
    def orders_tried(self) -> int:
        return len(self._outcomes)

    @property
    def stalls(self) -> int:
        return sum(outcome.stalled for outcome in self._outcomes.values())

    @property
    def coverage(self) -> tuple[int, int]:
        """How many pairs of steps were swapped, and how many can be."""
        return self._swappable - _total(self._unswapped), self._swappable

    @property
    def serial_outcome(self) -> Outcome:
        return self._outcome(self._accesses.steps)

    def races(self, open_pairs: Collection[Pair]) -> list[Race]:
        """Once a race is known, its lines keep their serial order and the search goes on."""
        found: list[Race] = []
        left = set(open_pairs)
        self._unswapped = self._accesses.passable(left)
        self._swappable = _total(self._unswapped)
        while left and len(found) < MOST_RACES:
            pinned = [pair for pair in self._accesses.state.conflicts if pair not in left]
            if (target := self._target(left, pinned)) is None:
                break
            race = self._confirmed(*self._one_swap(target, left))
            if race is None and self.stalls:
                race = self._confirmed(*self._one_stretch(target, left))
            if race is None:
                self.unrepeatable = True
                break
            found.append(race)
            blamed = {
                self._line(self._accesses.steps[n][0]) for known in found for n in known.steps
            }
            left = {pair for pair in left if not {*map(self._line, pair)} <= blamed}
        return found

    def _line(self, name: str) -> Any:
        return self._accesses.graph.nodes[name].source or name

    def _target(self, pairs: Collection[Pair], pinned: Collection[Pair]) -> list[int] | None:
        """An order whose outcome is not the serial one."""
        for order in self._candidates(pairs, pinned):
            if self.serial_outcome.stalled or self.stalls >= _MOST_STALLS:
                break
            if self._differs(order):
                return order
            if not self._outcome(self._steps(order)).stalled:
                for step, passed in self._moves(order, pairs).items():
                    self._unswapped[step] &= ~passed
        return None

    def _candidates(self, pairs: Collection[Pair], pinned: Collection[Pair]) -> Iterator[list[int]]:
        accesses = self._accesses
        first: dict[str, int] = {}
        ranks = [first.setdefault(name, n) for n, (name, _) in enumerate(accesses.steps)]
        keys: list[Callable[[int], Any]] = [
            lambda n: (ranks[n], n),  # iterations overlap as far as they can
            lambda n: -n,  # later iterations overtake
            lambda n: (-ranks[n], n),  # later lines overtake
        ]
        suspect = [pair for pair in pairs if not accesses.state.presumed_harmless([pair])]
        for seed in range(_SHUFFLES if suspect else 0):
            keys.append(random.Random(seed).sample(self._serial, len(ranks)).__getitem__)
        seen = set()
        for order in (accesses.prioritised(key, pinned) for key in keys):
            if (moves := frozenset(self._moves(order, pairs).items())) and moves not in seen:
                seen.add(moves)
                yield order
        # A race may need two particular iterations to meet, so try to swap every two that can.
        wanted = accesses.passable(suspect)
        for _ in range(self._sweeps):
            wanted = list(map(operator.and_, wanted, self._unswapped))
            if not (stretches := _stretches(wanted)):
                break
            for low, high in stretches:
                wanted[high] &= ~(1 << low)  # asked for once, even if a pinned conflict refuses
            order = accesses.prioritised(_reversing(stretches), pinned)
            if self._moves(order, pairs):
                yield order

    def _moves(self, order: Sequence[int], pairs: Collection[Pair]) -> dict[int, int]:
        """For each step that overtakes some that it conflicts with, those steps."""
        rivals = self._accesses.rivals(pairs)
        to_come, moves = (1 << len(order)) - 1, {}
        for step in order:
            to_come ^= 1 << step
            if passed := to_come & rivals[step] & ((1 << step) - 1):
                moves[step] = passed
        return moves

    def _steps(self, order: Sequence[int]) -> list[Access]:
        return [self._accesses.steps[n] for n in order]

    def _outcome(self, order: Sequence[Access]) -> Outcome:
        if (key := tuple(order)) not in self._outcomes:
            self._outcomes[key] = self._runtime.once(order)
        return self._outcomes[key]

    def differing(self, outcome: Outcome, other: Outcome) -> list[str]:
        if outcome.stalled or other.stalled:
            return []
        keys = (outcome.digests | other.digests).keys() - (self._noisy or set())
        return sorted(key for key in keys if outcome.digests.get(key) != other.digests.get(key))

    def _differs(self, order: Sequence[int]) -> bool:
        serial, outcome = self.serial_outcome, self._outcome(self._steps(order))
        if self._noisy is None and self.differing(serial, outcome):
            self._noisy = set(self.differing(serial, self._runtime.once(self._accesses.steps)))
            self.unrepeatable = bool(self._noisy)
        return bool(self.differing(serial, outcome))

    def _one_swap(
        self, target: list[int], pairs: Collection[Pair]
    ) -> tuple[tuple[int, int], list[int], list[int]]:
        """Two steps, and two orders with different outcomes that differ only in their swap."""
        moves = self._moves(target, pairs)
        movers = list(moves)

        def moved(step: int, up_to: int) -> list[int]:
            """The target until `step`; then serially, but with `step` just before `up_to`."""
            start = target[: target.index(step)]
            rest = sorted(set(self._serial) - {*start, step})
            return [*start, *(n for n in rest if n < up_to), step, *(n for n in rest if n >= up_to)]

        step = movers[_first(len(movers), lambda n: self._differs(moved(movers[n], 0)))]
        passed = [step, *members(moves[step])]
        last = _first(len(passed) - 1, lambda n: self._differs(moved(step, passed[n + 1])))
        return (passed[last + 1], step), moved(step, passed[last]), moved(step, passed[last + 1])

    def _one_stretch(
        self, target: list[int], pairs: Collection[Pair]
    ) -> tuple[tuple[int, int], list[int], list[int]]:
        """As `_one_swap`, where a lock refuses single swaps: the orders differ in one stretch."""
        highest = itertools.accumulate(target, max)
        cuts = [0, *(n + 1 for n, step in enumerate(highest) if step == n)]

        def until(cut: int) -> list[int]:
            return [*target[:cut], *self._serial[cut:]]

        last = _first(len(cuts) - 1, lambda n: self._differs(until(cuts[n + 1])))
        moves = self._moves(target, pairs)
        movers = [step for step in target[cuts[last] : cuts[last + 1]] if step in moves]
        step = min(movers, key=lambda n: not self._accesses.can_block(n))
        return (next(members(moves[step])), step), until(cuts[last]), until(cuts[last + 1])

    def _confirmed(self, swap: tuple[int, int], *orders: list[int]) -> Race | None:
        """The race, with the shortest two orders whose outcomes differ and repeat; else None."""
        changed = [n for order in orders for n, step in enumerate(order) if n != step]
        stretches = [order[min(changed) : max(changed) + 1] for order in orders]
        for candidates in ([swap, swap[::-1]], stretches):
            witness, other = (self._spelt_out(self._steps(named)) for named in candidates)
            wholes = [self._accesses.completed(named) for named in (witness, other)]
            outcomes = self._outcome(wholes[0]), self._outcome(wholes[1])
            if (differing := self.differing(*outcomes)) and self._repeat(wholes, outcomes):
                return Race(swap, (witness, other), outcomes, differing)
        return None

    def _spelt_out(self, named: list[Access]) -> list[Access]:
        """An order can lead into another branch, whose steps it does not name. Then this gives
        all the steps that ran."""
        return self._outcome(self._accesses.completed(named)).ran or named

    def _repeat(self, orders: list[list[Access]], outcomes: Sequence[Outcome]) -> bool:
        """Whether both outcomes repeat. This keeps chance and the clock from passing for a race."""
        turns, expected = orders * self._repeats, [*outcomes] * self._repeats
        quick = self._runtime.in_turn(turns)
        if len(quick) == len(turns) and all(map(self._agree, quick, expected)):
            return True
        return all(map(self._agree, map(self._runtime.once, turns), expected))

    def _agree(self, outcome: Outcome, expected: Outcome) -> bool:
        return not outcome.stalled and not self.differing(outcome, expected)


def _total(bitsets: Sequence[int]) -> int:
    return sum(bits.bit_count() for bits in bitsets)


def _stretches(to_pass: Sequence[int]) -> list[tuple[int, int]]:
    """Disjoint stretches of the serial order, each from a step to one that has to pass it."""
    found: list[tuple[int, int]] = []
    for high in reversed(range(len(to_pass))):
        if (bits := to_pass[high]) and (not found or high < found[-1][0]):
            found.append(((bits & -bits).bit_length() - 1, high))
    return found


def _reversing(stretches: Sequence[tuple[int, int]]) -> Callable[[int], int]:
    keys = {n: low + high - n for low, high in stretches for n in range(low, high + 1)}
    return lambda n: keys.get(n, n)


def _first(count: int, holds: Callable[[int], bool]) -> int:
    """An index at which `holds` turns true, given that it does at the last. Most turn early."""
    low, high = -1, count - 1
    while high - low > 1:
        middle = low + 1 if low < 1 else (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def may_tear(graph: LoopGraph, pair: Pair) -> bool:
    return all(has(graph.nodes[name], "unlocked") for name in pair)


def overlap_race(
    accesses: Accesses, runtime: Runtime, search: RaceSearch, pairs: Sequence[Pair]
) -> Race | None:
    """Looks for steps that disturb one another only while both are running.

    Gates run one step at a time, which hides a Python callback that reads a total, waits and then
    stores it. So the suspects also run without their gates. Every such call must differ from the
    serial one, and every serial call must agree with it.
    """
    graph = accesses.graph
    suspects = [
        pair
        for pair in pairs
        if may_tear(graph, pair) or all(accesses.state.verbs[name] == "call" for name in pair)
    ]
    suspects.sort(key=lambda pair: pair[0] != pair[1])
    if not suspects or (serial := search.serial_outcome).stalled:
        return None

    def free(freed: Collection[Pair]) -> Outcome:
        names = {name for pair in freed for name in pair}
        first, *rest = accesses.steps
        return runtime.once([first, *(step for step in rest if step[0] not in names)])

    if not (differing := search.differing(serial, outcome := free(suspects))):
        return None
    for _ in range(_REPEATS):
        steady = not search.differing(serial, runtime.once(accesses.steps))
        if not steady or not search.differing(serial, free(suspects)):
            search.unrepeatable = True
            return None
    alone = suspects[:_MOST_BLAMED_ALONE] if len(suspects) > 1 else ()
    guilty = next(([pair] for pair in alone if search.differing(serial, free([pair]))), suspects)
    passable = enumerate(accesses.passable(guilty))
    steps = next(((bits.bit_length() - 1, step) for step, bits in passable if bits), None)
    return Race(steps, None, (serial, outcome), differing) if steps else None
