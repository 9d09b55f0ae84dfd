"""Counts, lists and samples the orders in which each event follows all that it needs.

Events are numbered in an allowed order, and `needs[e]` is the bitset of all that must precede e.

For n iterations at parallel_iterations=p, two prints that each keep their own order need about 2np
moves. A print that needs no other needs about np2^p/4, unless p covers the whole loop. A sample is
uniform up to floating-point rounding.
"""

import itertools
import math
import random
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MOST_MOVES = 1_000_000
_WIDEST = MOST_MOVES.bit_length() - 1  # w events that are all ready make 2**w sets


class _Split(NamedTuple):
    parts: range  # places in the list of pieces
    interleaved: bool  # else each part follows the one before


class Counted:
    """Parts that follow one another multiply, and independent parts interleave freely. Only what
    splits neither way needs its downsets. Raises TooLarge."""

    def __init__(self, needs: Sequence[int]) -> None:
        self._pieces: list[_Split | Downsets | list[int]] = []
        factors = []
        moves_left = MOST_MOVES
        waiting = [list(range(len(needs)))]
        while len(self._pieces) < len(waiting):
            members = waiting[len(self._pieces)]
            waiting[len(self._pieces)] = []
            if (moves_left := moves_left - len(members) // 2) < 0:
                raise TooLarge
            if len(members) < 2:
                self._pieces.append(members)
                continue
            mask = sum(1 << event for event in members)
            parts = _stages(needs, members, mask)
            if interleaved := len(parts) == 1:
                parts = _independent(needs, members, mask)
            if len(parts) == 1:
                self._pieces.append(downsets := Downsets(needs, members, moves_left))
                moves_left -= downsets.moves
                factors.append(downsets.count)
                continue
            self._pieces.append(_Split(range(len(waiting), len(waiting) + len(parts)), interleaved))
            waiting += parts
            if interleaved:
                sizes = [len(part) for part in parts]
                factors += map(math.comb, itertools.accumulate(sizes), sizes)
        self.count: int = math.prod(factors)

    def sample(self, generator: random.Random) -> list[int]:
        orders: dict[int, list[int]] = {}
        for place, piece in reversed(list(enumerate(self._pieces))):
            if isinstance(piece, _Split):
                turns = [part for part in piece.parts for _ in orders[part]]
                if piece.interleaved:
                    generator.shuffle(turns)
                parts = {part: iter(orders.pop(part)) for part in piece.parts}
                orders[place] = [next(parts[part]) for part in turns]
            else:
                orders[place] = piece.sample(generator) if isinstance(piece, Downsets) else piece
        return orders[0]


def _stages(needs: Sequence[int], members: list[int], mask: int) -> list[list[int]]:
    """Cuts wherever all later events need all earlier ones."""
    stages, end, first_free = [], len(members), len(needs)
    for place, event in reversed(list(enumerate(members))):
        free = mask ^ (mask & needs[event])
        first_free = min(first_free, (free ^ (free - 1)).bit_length() - 1)
        if first_free == event:
            stages.append(members[place:end])
            end = place
    return stages[::-1]


def _independent(needs: Sequence[int], members: list[int], mask: int) -> list[list[int]]:
    groups: list[tuple[int, list[int]]] = []
    for event in members:
        bits, events, rest, place = 1 << event, [event], needs[event] & mask, len(groups)
        while rest:
            place -= 1
            if shared := groups[place][0] & rest:
                joined, others = groups.pop(place)
                others += events
                bits, events, rest = bits | joined, others, rest ^ shared
        groups.append((bits, events))
    return [sorted(events) for _, events in groups]


def every_order(needs: Sequence[int]) -> Iterator[list[int]]:
    """Varol and Rotem's method: each order comes from an earlier one by a swap of neighbours."""
    order, places = list(range(len(needs))), list(range(len(needs)))
    while True:
        yield order[:]
        for event in reversed(range(len(needs))):
            place = places[event]
            if place and not needs[event] >> (passed := order[place - 1]) & 1:
                order[place - 1], order[place] = event, passed
                places[event], places[passed] = place - 1, place
                break
            order.insert(event, order.pop(place))
            for moved in range(place, event + 1):
                places[order[moved]] = moved
        else:
            return


class TooLarge(Exception):
    """Counting would take more than MOST_MOVES moves."""


class Downsets:
    """The graph whose states are those sets, and whose moves each add one event."""

    def __init__(self, needs: Sequence[int], members: Sequence[int], most_moves: int) -> None:
        self._first_move = array("i", [0])  # of each state
        self._events = array("i")
        self._targets = array("i")
        level_sizes = self._explore(needs, members, most_moves)
        self._log_counts = array("d", bytes(8 * sum(level_sizes)))
        self.count = self._count(level_sizes)
        self.moves = len(self._events)

    def sample(self, generator: random.Random) -> list[int]:
        """Each move is as likely as its share of the orders that are left."""
        order, state, logs = [], 0, self._log_counts
        while moves := range(self._first_move[state], self._first_move[state + 1]):
            shares = [math.exp(logs[self._targets[move]] - logs[state]) for move in moves]
            (move,) = generator.choices(moves, shares)
            order.append(self._events[move])
            state = self._targets[move]
        return order

    def _explore(self, needs: Sequence[int], members: Sequence[int], most_moves: int) -> list[int]:
        mask = sum(1 << event for event in members)
        followers = _followers(needs, members, mask)
        wanted = {event: needs[event] & mask for event in members}
        level = [(0, [event for event in members if not wanted[event]])]
        sizes, states = [], 0
        while level:
            sizes.append(len(level))
            states += len(level)
            numbers: dict[int, int] = {}
            following: list[tuple[int, list[int]]] = []
            for done, ready in level:
                if len(ready) > _WIDEST or len(self._events) > most_moves:
                    raise TooLarge
                for event in ready:
                    after = done | 1 << event
                    number = numbers.setdefault(after, len(following))
                    if number == len(following):
                        freed = [e for e in followers[event] if wanted[e] & after == wanted[e]]
                        following.append((after, [e for e in ready if e != event] + freed))
                    self._targets.append(states + number)
                self._events.extend(ready)
                self._first_move.append(len(self._events))
            level = following
        return sizes

    def _count(self, level_sizes: list[int]) -> int:
        first, targets = self._first_move, self._targets
        end = sum(level_sizes) - 1
        counts = {end: 1}  # of one level only: each can have thousands of digits
        for size in reversed(level_sizes[:-1]):
            counts = {
                state: sum(map(counts.__getitem__, targets[first[state] : first[state + 1]]))
                for state in range(end - size, end)
            }
            for state, count in counts.items():
                self._log_counts[state] = math.log(count)
            end -= size
        return counts[0]


def _followers(needs: Sequence[int], members: Sequence[int], mask: int) -> dict[int, list[int]]:
    """For each event, those that need it with nothing in between."""
    followers: dict[int, list[int]] = {event: [] for event in members}
    for event in members:
        rest, width = needs[event] & mask, 0
        while rest:
            last = rest.bit_length() - 1
            followers[last].append(event)
            rest ^= rest & needs[last] | 1 << last
            if (width := width + 1) > _WIDEST:
                raise TooLarge
    return followers
