"""Counts the orders of a set of events by the sets that can have happened so far.

Events are numbered in an allowed order, and `needs[e]` is the bitset of all that must precede e.
"""

import math
import random
from array import array
from collections.abc import Sequence

MOST_MOVES = 1_000_000
_WIDEST = MOST_MOVES.bit_length() - 1  # w events that are all ready make 2**w sets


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
