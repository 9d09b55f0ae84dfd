"""Predicts a call's time at any setting, from the graph and the traces at 1 alone.

Handing over the interpreter lock costs nothing here, and caches and memory bandwidth are not
shared, so a gain that depends on those is too high. A loop that is chained in one half and overlaps
in the other is predicted as if the halves overlapped. The gain of a fix to a condition is only a
ceiling, since it assumes that no slow work still waits for the iteration before.
"""

import itertools
import math
import statistics
from collections.abc import Collection, Mapping
from typing import Any, Literal

from loopbench.graph.body import Unmodelled
from loopbench.graph.lengths import looping_s
from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.protocol.evidence import GraphRun, Survey
from loopbench.protocol.extent import Extent
from loopbench.speed.predict import schedule
from loopbench.speed.predict.costs import Costs
from loopbench.speed.predict.drift import later_costs, one_offs, share_of
from loopbench.speed.predict.steady_state import SteadyState
from loopbench.speed.predict.waits import UNLIMITED, Needs, Waits, longest_path
from loopbench.thresholds import CORES_HELP, LIFTING_HELPS, NOTABLE_SHARE, NOTICEABLE_BYTES

Cap = Literal["window", "thread pool", "cores", "trip count", "overhead", "other work"]


class Model:
    """Raises Unmodelled, with the reason, if the survey allows none.

    Where only the first iterations were traced, each step's `costs` include those of the steps
    that it stands for, so that sums over steps are those of the whole call.
    """

    def __init__(self, survey: Survey, cores: int) -> None:
        self.unrolled = Unrolled.of_survey(survey)
        self.graph = self.unrolled.graph
        self.cores = cores
        self.in_session = survey.mode == "session"
        self.extent = survey.extent if survey.cut else None  # of a call that was traced in part
        self.forward_loops = {g.name: g.gradient_of for g in survey.loops if g.gradient_of}
        self.swept = [name for name in survey.swept if name in self.graph.loops]
        assert isinstance(survey.execution, GraphRun)
        self.costs = Costs(self.unrolled, survey.execution, cores)
        self.traced_costs = self.costs.copy() if survey.cut else self.costs  # each step by itself
        self.waits = Waits(self.unrolled)
        self._known: dict[Any, float] = {}
        self.drifts = False  # later iterations cost other than the traced ones
        self._steady: SteadyState | None = None
        self._stretch: dict[str, float] = {}
        self._mean_trips = {loop: self._traced_mean(loop) for loop in self.graph.loops}
        if survey.cut and survey.extent:
            self._extend(survey, survey.extent)

    def _traced_mean(self, loop: str) -> float:
        """Over the entries that ran. One in a branch that was not taken has only dead steps."""
        steps = self.unrolled.steps
        entered = (
            spans
            for spans in self.waits.entries[loop]
            if any(steps[n].live for n in range(*spans[0]))
        )
        return statistics.mean([len(spans) - 1 for spans in entered] or [0])

    def _extend(self, survey: Survey, extent: Extent) -> None:
        traced = self._mean_trips
        real = traced | {name: trips.mean for name, trips in extent.loops.items() if name in traced}
        self._mean_trips = real
        gradients = {loop.name for loop in survey.loops if loop.gradient_of}
        for loop in (n for n in traced if real[n] and not traced[n] and n not in gradients):
            if share_of(extent, loop, self.graph) >= NOTABLE_SHARE:
                raise Unmodelled(
                    f"the call is too long to trace whole, and its first iterations do not reach "
                    f"the loop at {self.graph.loops[loop].source or loop}"
                )
        for loop in (n for n in real if not self.graph.loops[n].parent and real[n] > traced[n]):
            once = one_offs(self.unrolled, self.waits, self.costs, loop)
            self.costs.call_overhead_s += sum(
                self.costs.seconds[n] - u.seconds for n, u in once.items()
            )
            self.costs.change(once)
        later = later_costs(self.unrolled, self.waits, self.costs, extent, self.cores)
        self.drifts = bool(later)
        self.costs.change(later)
        self.waits.begin_running(later)
        self._stretch = {loop: real[loop] / seen if seen else 1.0 for loop, seen in traced.items()}
        self._steady = SteadyState(self.unrolled, self.waits, self.costs, self._stretch)
        # The profiler's own cost is hard to take off cheap steps, and here it would be multiplied.
        steps, whole = self.unrolled.steps, self._steady.whole
        cheap = [bool(step.loop) and n not in whole.uses for n, step in enumerate(steps)]
        cheap_s = sum(itertools.compress(whole.seconds, cheap))
        if cheap_s > (most := looping_s(extent)):
            self.costs = self.costs.times(
                [most / cheap_s if is_cheap else 1.0 for is_cheap in cheap]
            )
            self._steady = SteadyState(self.unrolled, self.waits, self.costs, self._stretch)
        self.costs = self._steady.whole

    def at(self, setting: int) -> dict[str, int]:
        return dict.fromkeys(self.swept, setting)

    def trips(self, loop: str) -> int:
        """The most iterations of any one entry to the loop, as far as that is known."""
        return max(self.traced_trips(loop), round(self._mean_trips[loop]))

    def usual_trips(self, loop: str) -> int:
        """Of a long call, only the mean over a loop's entries is known."""
        return round(self._mean_trips[loop]) if self._steady else self.trips(loop)

    def traced_trips(self, loop: str) -> int:
        return max((len(spans) - 1 for spans in self.waits.entries[loop]), default=0)

    def iterations(self, loop: str) -> float:
        """How many iterations the loop runs in the whole call."""
        traced = sum(len(spans) - 1 for spans in self.waits.entries[loop])
        return traced * math.prod(self._stretch.get(name, 1.0) for name in self.graph.nesting(loop))

    def looping_s(self, iterations: int | None = None) -> float:
        """The time in loops at 1, with one thread, if each stopped after so many iterations."""
        kept = {
            n: min(1.0, (iterations or math.inf) / max(1, m)) for n, m in self._mean_trips.items()
        }
        shares = {n: math.prod(map(kept.__getitem__, self.graph.nesting(n))) for n in kept}
        timed = zip(self.unrolled.steps, self.costs.seconds, strict=True)
        return sum(seconds * shares[step.loop] for step, seconds in timed if step.loop)

    def seconds(self, settings: LoopSettings, threads: int, cores: int | None = None) -> float:
        # All settings beyond the number of iterations are the same.
        widths = (
            min(self.unrolled.setting_of(n, settings), self.trips(n) + 1) for n in self.graph.loops
        )
        key = (*widths, threads, cores)
        if key not in self._known:
            self._known[key] = self._play(self.waits.unlimited, settings, threads, cores)
        return self._known[key]

    def speedup(self, settings: LoopSettings, threads: int) -> float:
        return self.seconds(self.at(1), threads) / self.seconds(settings, threads)

    def speedup_with(self, needs: Needs, settings: LoopSettings, threads: int) -> float:
        """The speed-up of a changed program over the unchanged one at parallel_iterations=1."""
        return self.seconds(self.at(1), threads) / self._play(needs, settings, threads)

    def _play(
        self, needs: Needs, settings: LoopSettings, threads: int, cores: int | None = None
    ) -> float:
        if self._steady:
            return self._steady.duration(needs, settings, threads, cores or self.cores)
        limited = self.waits.limited_by(needs, settings)
        return schedule.duration(limited, self.costs, threads, cores or self.cores)

    def cap(self, settings: LoopSettings, threads: int, loops: Collection[str]) -> Cap:
        """What keeps these loops from gaining more: the first limit whose lifting would help."""
        now, wide = self.seconds(settings, threads), {**settings, **dict.fromkeys(loops, UNLIMITED)}
        best = self.seconds(wide, UNLIMITED)
        if now > LIFTING_HELPS * self.seconds(settings, UNLIMITED):
            return "thread pool"
        if now > LIFTING_HELPS * best:
            return "window"
        if best > CORES_HELP * self.seconds(wide, UNLIMITED, UNLIMITED):
            return "cores"
        locked = sum(use.locked for use in self.costs.uses.values())
        inline = (
            self._steady.inline_s(threads)
            if self._steady
            else sum(schedule.inline_seconds(self.costs, threads))
        )
        if max(locked, inline) > 0.75 * best:
            return "overhead"
        inside = {name for name in self.graph.loops if set(self.graph.nesting(name)) & set(loops)}
        steps, seconds = self.unrolled.steps, self.costs.seconds
        other = sum(seconds[n] for n in self._critical(wide) if steps[n].loop not in inside)
        return "other work" if other > best / 2 else "trip count"

    def _critical(self, settings: LoopSettings) -> list[int]:
        needs = self.waits.limited_by(self.waits.unlimited, settings)
        return longest_path(needs, self.costs.seconds, range(len(needs)))[1]


def model_of(survey: Survey, cores: int) -> Model | Unmodelled:
    try:
        return Model(survey, cores)
    except Unmodelled as reason:
        return reason


def bytes_per_iteration(
    peaks: Mapping[str, int], model: Model, iterations: int | None = None
) -> float | None:
    """The median slope, as the highest settings may never be reached. None for nested loops."""
    if not model.swept or any(
        model.graph.loops[name].parent in model.swept for name in model.swept
    ):
        return None
    trips = min(iterations or UNLIMITED, max(map(model.trips, model.swept)))
    points = [(min(int(setting), trips), peak) for setting, peak in peaks.items()]
    slopes = [
        (y2 - y1) / (x2 - x1)
        for (x1, y1), (x2, y2) in itertools.combinations(points, 2)
        if x1 != x2
    ]
    slope = statistics.median(slopes) if slopes else 0.0
    return slope if slope >= NOTICEABLE_BYTES else None
