"""The time of a long call, from a trace of its loops' first iterations.

Once a loop is under way, each further iteration adds the same time: its period. The traced
iterations are played to find that, innermost loops first. The time of the iterations that were
not traced then delays the loop's results, and the loop around it is played with that delay.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

from loopbench.graph.unrolled import Unrolled, Windows
from loopbench.speed.predict import schedule
from loopbench.speed.predict.costs import Costs
from loopbench.speed.predict.waits import Needs, Span, Waits

_WINDOWS_TO_SETTLE = 4  # a loop shows its period once it has filled its window this often


class SteadyState:
    def __init__(
        self, unrolled: Unrolled, waits: Waits, costs: Costs, stretch: Mapping[str, float]
    ) -> None:
        """`stretch` says how many times as long as in the trace each loop really is."""
        self._unrolled, self._waits, self._graph = unrolled, waits, unrolled.graph
        self._stretch = {loop: max(1.0, times) for loop, times in stretch.items()}
        # Where later entries to a loop are shorter than the traced ones, it is the cost that gives.
        shrunk = {loop: min(1.0, times) for loop, times in stretch.items()}
        self._costs = costs.times(self._by_step(shrunk))
        self._weights = self._by_step(self._stretch)
        self.whole = self._costs.times(self._weights)  # each step with those that it stands for
        self._demands: dict[bool, list[list[float]]] = {}

    def _weight(self, loop: str | None, stretch: Mapping[str, float] | None = None) -> float:
        return math.prod((stretch or self._stretch)[name] for name in self._graph.nesting(loop))

    def _by_step(self, stretch: Mapping[str, float]) -> list[float]:
        by_loop = {loop: self._weight(loop, stretch) for loop in (None, *self._graph.loops)}
        return [by_loop[step.loop] for step in self._unrolled.steps]

    def duration(self, needs: Needs, windows: Windows, threads: int, cores: int) -> float:
        delays: dict[int, float] = {}
        depths = {loop: len(self._graph.nesting(loop)) for loop in self._graph.loops}

        def played(serial_down_to: int) -> list[float]:
            serial = {loop: 1 for loop, depth in depths.items() if depth <= serial_down_to}
            windowed = self._waits.windowed(needs, {**windows, **serial})
            return schedule.finishes(windowed, self._costs, threads, cores, delays)

        for depth in range(max(depths.values(), default=0), 0, -1):
            loops = [
                name for name, own in depths.items() if own == depth and self._stretch[name] > 1
            ]
            if not loops:
                continue
            widths = {loop: self._unrolled.window(loop, windows) for loop in loops}
            overlapped = played(depth - 1)
            in_turn = played(depth) if max(widths.values()) > 1 else overlapped
            for loop in loops:
                for spans in self._waits.entries[loop]:
                    more = self._untraced_s(loop, spans, widths[loop], overlapped, in_turn)
                    steps = range(spans[0].start, spans[-1].done + 1)
                    around = self._weight(self._graph.loops[loop].parent)
                    least = self._least_s(steps, threads, cores) / around
                    more = max(
                        more, least - overlapped[steps[-1]] + self._begun(spans[0], overlapped)
                    )
                    delays |= dict.fromkeys(self._exits(loop, spans[-1]), more)
        whole = max(max(played(0)), self._least_s(range(len(needs)), threads, cores))
        return self._costs.call_overhead_s + whole

    def _untraced_s(
        self,
        loop: str,
        spans: Sequence[Span],
        window: int,
        overlapped: Sequence[float],
        in_turn: Sequence[float],
    ) -> float:
        """Takes the times at which steps end with the loop at its window, and at 1."""
        if not (traced := len(spans) - 1):
            return 0.0
        trips = traced * self._stretch[loop]
        begun = self._begun(spans[0], overlapped)
        ends = [overlapped[span.done] - begun for span in spans[:-1]]
        turns = [self._begun(spans[0], in_turn), *(in_turn[span.done] for span in spans[:-1])]
        alone = [later - earlier for earlier, later in itertools.pairwise(turns)]
        latency, beyond_slowest = sum(alone) / traced, sum(alone) - max(alone)
        if traced >= _WINDOWS_TO_SETTLE * window:
            settled = (traced - 1) // window * window
            share = (ends[-1] - ends[-1 - settled]) / (sum(alone[-settled:]) or 1)
            return (trips - traced) * share * latency
        # Even independent iterations take as long as the slowest, so that one does not count.
        chained = min(1.0, (ends[-1] - max(alone)) / beyond_slowest) if beyond_slowest > 0 else 1.0
        by_window = math.ceil(round(trips, 6) / window) * latency - ends[-1]
        return max(0.0, (trips - traced) * chained * latency, by_window)

    def _least_s(self, steps: range, threads: int, cores: int) -> float:
        """What the machine needs for these steps and those that they stand for, in any order."""
        totals = (sums[steps.stop] - sums[steps.start] for sums in self._sums(threads))
        return schedule.least_seconds(*totals, threads=threads, cores=cores)

    def inline_s(self, threads: int) -> float:
        return self._sums(threads)[0][-1]

    def _sums(self, threads: int) -> list[list[float]]:
        """Each kind of demand, summed up to each step."""
        if (pooled := threads > 1) not in self._demands:
            columns = schedule.demands(self._costs, threads)
            self._demands[pooled] = [
                [
                    0.0,
                    *itertools.accumulate(map(math.prod, zip(column, self._weights, strict=True))),
                ]
                for column in columns
            ]
        return self._demands[pooled]

    def _exits(self, loop: str, last: Span) -> list[int]:
        nodes = ((n, self._unrolled.steps[n].node) for n in range(*last))
        return [n for n, node in nodes if node and node.op == "Exit" and node.loop == loop]

    def _begun(self, first: Span, finishes: Sequence[float]) -> float:
        """When the last of the loop's inputs was there. The start step waits for none of them."""
        entering = (n for n in self._waits.unlimited[first.done] if n < first.start)
        return max((finishes[n] for n in entering), default=0.0)
