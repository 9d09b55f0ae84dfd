"""The time of a long call, from a trace of its loops' first iterations.

Once a loop is under way, each further iteration adds the same time: its period. The traced
iterations are played to find that, innermost loops first. The time of the iterations that were
not traced then delays the loop's results, and the loop around it is played with that delay.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence

from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.speed.predict import schedule
from loopbench.speed.predict.costs import Costs
from loopbench.speed.predict.waits import UNLIMITED, Needs, Span, Waits

_FILLS_TO_SETTLE = 4  # a loop shows its period after so many times its parallel_iterations
# Gives the time at which each step ends, with loops down to some depth at 1, and so many threads.
_Play = Callable[[int, int], list[float]]


class SteadyState:
    def __init__(
        self, unrolled: Unrolled, waits: Waits, costs: Costs, stretch: Mapping[str, float]
    ) -> None:
        """`stretch` says how many times as long as in the trace each loop really is."""
        self._unrolled, self._waits, self._graph = unrolled, waits, unrolled.graph
        self._depths = {loop: len(self._graph.nesting(loop)) for loop in self._graph.loops}
        self._stretch = {loop: max(1.0, times) for loop, times in stretch.items()}
        # Where later entries to a loop are shorter than the traced ones, it is the cost that gives.
        shrunk = {loop: min(1.0, times) for loop, times in stretch.items()}
        self._costs = costs.times(self._by_step(shrunk))
        self._weights = self._by_step(self._stretch)
        self.whole = self._costs.times(self._weights)  # each step with those that it stands for
        self._demands: dict[bool, list[list[float]]] = {}

    def _weight(self, loop: str | None, stretch: Mapping[str, float]) -> float:
        return math.prod(stretch[name] for name in self._graph.nesting(loop))

    def _by_step(self, stretch: Mapping[str, float]) -> list[float]:
        by_loop = {loop: self._weight(loop, stretch) for loop in (None, *self._graph.loops)}
        return [by_loop[step.loop] for step in self._unrolled.steps]

    def duration(self, needs: Needs, settings: LoopSettings, threads: int, cores: int) -> float:
        delays: dict[int, float] = {}
        known: dict[tuple[int, ...], list[float]] = {}

        def play(serial_down_to: int, threads: int) -> list[float]:
            widths = {
                loop: 1 if depth <= serial_down_to else self._unrolled.setting_of(loop, settings)
                for loop, depth in self._depths.items()
            }
            if (key := (*widths.values(), threads, len(delays))) not in known:
                limited = self._waits.limited_by(needs, widths)
                known[key] = schedule.finishes(limited, self._costs, threads, cores, delays)
            return known[key]

        for depth in range(max(self._depths.values(), default=0), 0, -1):
            loops = (n for n, own in self._depths.items() if own == depth and self._stretch[n] > 1)
            delays |= {
                step: seconds
                for loop in loops
                for spans in self._waits.entries[loop]
                for seconds in [self._delay_s(loop, spans, settings, play, threads, cores)]
                for step in self._exits(loop, spans[-1])
            }
        whole = max(*play(0, threads), self._least_s(range(len(needs)), threads, cores))
        return self._costs.call_overhead_s + whole

    def _delay_s(
        self,
        loop: str,
        spans: list[Span],
        settings: LoopSettings,
        play: _Play,
        threads: int,
        cores: int,
    ) -> float:
        """What the untraced iterations add to one entry: by their waits, or by the machine."""
        if not (traced := len(spans) - 1):
            return 0.0
        depth, setting = self._depths[loop], self._unrolled.setting_of(loop, settings)
        trips, ends_in = traced * self._stretch[loop], functools.partial(self._ends, spans)
        ends, in_turn = ends_in(play(depth - 1, threads)), ends_in(play(depth, threads))
        alone = [later - earlier for earlier, later in itertools.pairwise([0.0, *in_turn])]
        # The period is found as a share of the time that an iteration takes alone.
        if traced >= _FILLS_TO_SETTLE * setting:
            settled = (traced - 1) // setting * setting
            share = (ends[-1] - ends[-1 - settled]) / (sum(alone[-settled:]) or 1)
        elif (beyond_slowest := sum(alone) - max(alone)) > 0:
            # Even independent iterations take as long as the slowest, so that one does not count.
            # Nor does a rush for threads, which only the start of a loop has.
            free = ends_in(play(depth - 1, UNLIMITED)) if 1 < threads < setting else ends
            share = min(1.0, (free[-1] - max(alone)) / beyond_slowest)
        else:
            share = 1.0
        latency = sum(alone) / traced
        steps = range(spans[0].start, spans[-1].done + 1)
        around = self._weight(self._graph.loops[loop].parent, self._stretch)
        return max(
            0.0,
            (trips - traced) * share * latency,
            math.ceil(round(trips, 6) / setting) * latency - ends[-1],
            self._least_s(steps, threads, cores) / around - ends[-1],
        )

    def _ends(self, spans: list[Span], finishes: Sequence[float]) -> list[float]:
        """When each iteration is done, from the moment at which the loop's inputs were there."""
        entering = (n for n in self._waits.unlimited[spans[0].done] if n < spans[0].start)
        begun = max((finishes[n] for n in entering), default=0.0)
        return [finishes[span.done] - begun for span in spans[:-1]]

    def _exits(self, loop: str, last: Span) -> list[int]:
        nodes = ((n, self._unrolled.steps[n].node) for n in range(*last))
        return [n for n, node in nodes if node and node.op == "Exit" and node.loop == loop]

    def _least_s(self, steps: range, threads: int, cores: int) -> float:
        """What the machine needs for these steps and those that they stand for, in any order."""
        totals = (sums[steps.stop] - sums[steps.start] for sums in self._sums(threads))
        return schedule.least_seconds(*totals, threads=threads, cores=cores)

    def inline_s(self, threads: int) -> float:
        return self._sums(threads)[0][-1]

    def _sums(self, threads: int) -> list[list[float]]:
        """Each kind of demand, summed up to each step."""
        if (pooled := threads > 1) not in self._demands:
            self._demands[pooled] = [
                [0.0, *itertools.accumulate(map(operator.mul, column, self._weights))]
                for column in schedule.demands(self._costs, threads)
            ]
        return self._demands[pooled]
