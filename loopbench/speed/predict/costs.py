"""What each step costs, from the traces at 1: time under the lock, on cores, and waiting."""

import copy
import operator
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loopbench.graph.effects import effect_of, has, is_plumbing
from loopbench.graph.unrolled import Unrolled
from loopbench.protocol.evidence import CallbackUse, GraphRun, Trace
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.stats.timings import is_busy
from loopbench.thresholds import COSTLY_S

_KERNEL_S = 1e-6  # what an op costs that has nothing to do
_CONVERSION_S = (20e-6, 150e-6)  # the range of a callback's way into Python and back
_UNTRACED_SHARE = (0.1, 0.3, 1.0)  # of the cheap steps' traced time: least, usual, most
_LONGEST_GAP_NS = 200_000  # between two ops; a longer one frees memory, and is no iteration's cost
_LEAST_WARM_SHARE = 0.3  # of a kernel's traced time
_NEARLY_ALL = 0.9


class Use(NamedTuple):
    """How a costly step spends its seconds. It holds a thread throughout."""

    locked: float  # on one core, under the interpreter lock
    computing: float
    cores: float  # while computing
    waiting: float

    @property
    def cpu(self) -> float:
        return self.locked + self.computing * self.cores

    @property
    def seconds(self) -> float:
        return self.locked + self.computing + self.waiting

    def times(self, factor: float) -> "Use":
        return Use(self.locked * factor, self.computing * factor, self.cores, self.waiting * factor)


class Costs:
    def __init__(self, unrolled: Unrolled, run: GraphRun, cores: int) -> None:
        self._run, self._cores, self._steps = run, cores, unrolled.steps
        self._traces = [
            with_waits(trace, run.graph) for trace in run.traces if isinstance(trace, Trace)
        ]
        self.busy = is_busy([run.load] if run.load else [])  # others held cores during the traces
        traced = self._durations(unrolled)
        # What a step does beyond being an op at all. Routing values is no work.
        self.work = [
            max(0.0, seconds - _KERNEL_S) if step.node and not is_plumbing(step.node) else 0.0
            for step, seconds in zip(self._steps, traced, strict=True)
        ]
        costly = {n: traced[n] for n, work in enumerate(self.work) if work >= COSTLY_S}
        self.seconds, self.call_overhead_s = self._without_tracing(traced, costly)
        self.uses = self._uses(costly)  # by step, for the costly ones
        self.change(self._warm_kernels())

    def copy(self) -> "Costs":
        return self.times([1.0] * len(self.seconds))

    def times(self, factors: Sequence[float]) -> "Costs":
        """These costs, with each step scaled by its own factor."""
        scaled = copy.copy(self)
        scaled.work, scaled.seconds = (
            list(map(operator.mul, column, factors)) for column in (self.work, self.seconds)
        )
        scaled.uses = {step: use.times(factors[step]) for step, use in self.uses.items()}
        return scaled

    def change(self, uses: Mapping[int, Use]) -> None:
        for step, use in uses.items():
            self.work[step] = self.seconds[step] = use.seconds
            self.uses[step] = use
            if use.seconds < _NEARLY_ALL * COSTLY_S:
                del self.uses[step]

    def _durations(self, unrolled: Unrolled) -> list[float]:
        """The middle one of a step's traces, since any one of them may hold a pre-emption.

        On a busy machine most of them may, and a pre-emption only adds, so the shortest is taken.
        """
        usual = min if self.busy else statistics.median_low
        rows = [[step.row for step in self._steps], *map(unrolled.rows_in, self._traces[1:])]
        columns = [
            [None if row is None else trace.duration[row] for row in found]
            for trace, found in zip(self._traces, rows, strict=True)
        ]
        durations = []
        for seen in zip(*columns, strict=True):
            known = [] if seen[0] is None else [value for value in seen if value is not None]
            durations.append(usual(known) / 1e9 if known else 0.0)
        return durations

    def _without_tracing(
        self, traced: list[float], costly: dict[int, float]
    ) -> tuple[list[float], float]:
        """Each step with its part of the executor's own time, and what a call adds to them all."""
        trace = min(self._traces, key=lambda trace: trace.wall_s)
        ends = map(operator.add, trace.start, trace.duration)
        holes = (
            min(after - end, _LONGEST_GAP_NS)
            for end, after in zip(ends, trace.start[1:], strict=False)
        )
        between = max(0, sum(holes)) / 1e9
        gap = between / len(traced)
        around = max(0.0, trace.wall_s - sum(trace.duration) / 1e9 - between)
        heavy = sum(costly.values())
        light = sum(traced) - heavy + gap * len(traced) + around
        least, share, most = _UNTRACED_SHARE
        if self.busy:  # the call also waited for cores, which is not the cost of its cheap steps
            most = share
        # Beside much heavy work, the difference of two calls is noise.
        if self._run.unprofiled and light > heavy / 3:
            share = min(most, max(least, (self._run.unprofiled.wall_s - heavy) / light))
        seconds = [
            costly.get(n) or max(work, (seconds + gap) * share)
            for n, (seconds, work) in enumerate(zip(traced, self.work, strict=True))
        ]
        return seconds, around * share

    def _uses(self, costly: dict[int, float]) -> dict[int, Use]:
        profiles = self._run.callbacks
        by_node: defaultdict[str, list[int]] = defaultdict(list)
        for n in costly:
            if (node := self._steps[n].node) and node.name in profiles:
                by_node[node.name].append(n)
        uses = {
            n: Use(0.0, 0.0, 1.0, costly[n]) for n in costly if takes_input(self._steps[n].node)
        }
        for name, steps in by_node.items():
            outside = (sum(costly[n] for n in steps) - profiles[name].seconds) / len(steps)
            conversion = min(_CONVERSION_S[1], max(_CONVERSION_S[0], outside))
            uses |= {n: _callback(costly[n], conversion, profiles[name]) for n in steps}
        kernels = {n: seconds for n, seconds in costly.items() if n not in uses}
        if kernels:
            cores = self._cores_of_kernels(sum(kernels.values()), list(uses.values()))
            running, widths = min(1.0, cores), self._widths(kernels, cores)
            for n, seconds in kernels.items():
                uses[n] = Use(0.0, seconds * running, widths[n], seconds * (1 - running))
        return uses

    def _widths(self, kernels: dict[int, float], cores: float) -> dict[int, float]:
        """The cores that each kernel works on, given those that the process used on average.

        That average is too high, since idle intra-op threads spin. So it only stands in where the
        profiler does not show what those threads did.
        """
        helped, alone = Counter[str](), Counter[str]()
        for trace in self._traces:
            for row, (op, duration) in enumerate(zip(trace.op, trace.duration, strict=True)):
                helped[trace.names[op]] += trace.helped.get(row, 0)
                alone[trace.names[op]] += duration
        if cores <= 1 or not any(helped.values()):
            return dict.fromkeys(kernels, max(1.0, cores))
        names = {step: self._steps[step].access[0] for step in kernels}
        # An op's own thread is taken to work for as long as the pool does not fill the cores.
        pool = {
            n: min(self._cores, helped[name] / max(1, alone[name])) for n, name in names.items()
        }
        return {n: 1 + share * (1 - 1 / self._cores) for n, share in pool.items()}

    def _warm_kernels(self) -> dict[int, Use]:
        """A kernel that writes much memory is slower in a trace, where it gets fresh pages."""
        unprofiled, profiles = self._run.unprofiled, self._run.callbacks
        kernels = {
            step: use
            for step, use in self.uses.items()
            if not use.waiting and self._steps[step].access[0] not in profiles
        }
        if not unprofiled or not (seconds := sum(use.seconds for use in kernels.values())):
            return {}
        excess = sum(self.seconds) + self.call_overhead_s - unprofiled.wall_s
        share = max(_LEAST_WARM_SHARE, 1 - excess / seconds)
        if share >= 1 or seconds < sum(self.seconds) / 2:
            return {}
        return {n: use.times(max(share, COSTLY_S / use.seconds)) for n, use in kernels.items()}

    def _cores_of_kernels(self, seconds: float, others: list[Use]) -> float:
        """Above 1 they use the intra-op pool; below it they wait, for a file or a queue."""
        idle = sum(use.seconds - use.cpu for use in others)
        beyond = statistics.median(trace.cpu_s - trace.wall_s for trace in self._traces) + idle
        cores = 1 + beyond / seconds
        if cores < 1 and (cores > 0.7 or self.busy):
            return 1.0  # it waited for a core, which is not its own doing
        return min(self._cores, max(0.0, cores))


def _callback(seconds: float, conversion: float, profile: CallbackUse) -> Use:
    conversion = min(conversion, seconds)
    inside, locked = seconds - conversion, profile.locked
    if locked < _NEARLY_ALL:  # the probe is coarse, and only work on a core is likely to lock
        locked = min(locked, profile.cpu)
    running = max(locked, profile.cpu)
    helpers = max(0.0, profile.cores - profile.cpu)
    cores = 1 + helpers / (running - locked) if min(helpers, running - locked) > 0.1 else 1.0
    return Use(
        conversion + inside * locked, inside * (running - locked), cores, inside * (1 - running)
    )


def takes_input(node: Node | None) -> bool:
    return node is not None and effect_of(node)[:2] in (("take", "iterator"), ("take", "queue"))


def with_waits(trace: Trace, graph: LoopGraph) -> Trace:
    """The profiler sees only the dispatch of an op that waits for input, or that reads a whole
    dataset. The wait is the idle time just before the first op that needs its output."""
    waiting = {n for n, node in graph.nodes.items() if takes_input(node) or has(node, "opens")}
    durations, idle_from = list(trace.duration), 0
    pending: dict[str, int] = {}
    for row, (name, _) in enumerate(trace.rows() if waiting else ()):
        needed = (*graph.nodes[name].controls, *(source for source, _ in graph.nodes[name].inputs))
        if awaited := [pending.pop(source) for source in needed if source in pending]:
            durations[max(awaited)] += max(0, trace.start[row] - idle_from)
        idle_from = max(idle_from, trace.start[row] + trace.duration[row])
        if name in waiting:
            pending[name] = row
    return trace.model_copy(update={"duration": durations})
