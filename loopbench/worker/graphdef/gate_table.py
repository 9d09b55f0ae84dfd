"""Lays out an order as the table that the gates read."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from loopbench.errors import InputError
from loopbench.protocol.evidence import Access

_MOST_ROWS = 20_000_000


class GateTable:
    """A row a step: the queue that it takes from and how many tokens, then the same for putting.

    A step that the order leaves out has a row of zeros, and so runs freely. One row past each
    loop's extent stands for all later iterations.
    """

    def __init__(
        self, ops: Sequence[str], steps: Sequence[Access], windows: Mapping[str, Sequence[int]]
    ) -> None:
        self.ops = ops
        self.depth = max(len(windows[op]) for op in ops)
        self._numbers = {op: number for number, op in enumerate(ops)}
        self.extents = [[0] * len(windows[op]) for op in ops]
        for op, iterations in steps:
            extents = self.extents[self._numbers[op]]
            extents[:] = (max(n, k + 1) for n, k in zip(extents, iterations, strict=True))
        sizes = (math.prod(extent + 1 for extent in extents) for extents in self.extents)
        *self.starts, self.opening_row = itertools.accumulate(sizes, initial=0)
        if self.opening_row > _MOST_ROWS:
            raise InputError(
                f"The order spans over {_MOST_ROWS:,} op executions, too many to force. Check its "
                "iteration numbers, or use shorter loops."
            )
        self._rows = np.array([self.row_number(step) for step in steps], int)
        # Iterations a window apart never wait at the same time, so they can share a queue.
        slots = [
            (op, *(k % (window + 1) for k, window in zip(iterations, windows[op], strict=True)))
            for op, iterations in steps
        ]
        turns = Counter(slots)
        queues = {slot: number for number, slot in enumerate(turns)}
        self._queues = np.array([queues[slot] for slot in slots], int)
        self.queues = len(queues)
        self.most_turns = max(turns.values())

    def row_number(self, step: Access) -> int:
        number, index = self._numbers[step[0]], 0
        for iteration, extent in zip(step[1], self.extents[number], strict=True):
            index = index * (extent + 1) + iteration
        return self.starts[number] + index

    def rows(self, order: Sequence[int]) -> np.ndarray:
        """`order` holds places in the list of steps."""
        rows, queues = self._rows[order], self._queues[order]
        before = np.concatenate([[self.opening_row], rows[:-1]])
        table = np.zeros((self.opening_row + 1, 4), np.int32)
        table[rows, 0], table[rows, 1] = queues, 1
        table[before, 2], table[before, 3] = queues, 1
        return table

    def logged_steps(self, log: np.ndarray) -> list[Access]:
        return [
            (self.ops[number], tuple(iterations[: len(self.extents[number])]))
            for number, *iterations in log.tolist()
        ]
