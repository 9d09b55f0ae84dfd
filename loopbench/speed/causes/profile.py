"""Where one loop's time goes, and how much of it lies on a chain across iterations."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import Node, Source
from loopbench.speed.causes.copies import WholeCopies, whole_copies
from loopbench.speed.explanation import CriticalPaths
from loopbench.speed.predict.costs import takes_input
from loopbench.speed.predict.prediction import Model
from loopbench.speed.predict.waits import Needs, longest_path
from loopbench.thresholds import MOSTLY, ONE_ITERATION_ALONE, SATURATED


def place_of(source: Source | None) -> str:
    return source.with_caller if source else ""


class Lines:
    """Seconds by source line."""

    def __init__(
        self, timed: Iterable[tuple[Node | None, float]], otherwise: Source | None
    ) -> None:
        self.seconds: dict[Source | None, float] = {}
        self.nodes: dict[Source | None, Node] = {}  # the slowest op of each line
        by_name: defaultdict[str, float] = defaultdict(float)
        known = {}
        for node, seconds in timed:
            if node and seconds:
                by_name[node.name] += seconds
                known[node.name] = node
        self._places: dict[str, Source | None] = {}  # a library makes many sources of one line
        for name, seconds in sorted(by_name.items(), key=lambda item: -item[1]):
            source = known[name].source or otherwise
            source = self._places.setdefault(place_of(source), source)
            self.seconds[source] = self.seconds.get(source, 0.0) + seconds
            self.nodes.setdefault(source, known[name])
        self.ranked = sorted(self.seconds, key=lambda source: -self.seconds[source])
        self.first = self.ranked[0] if self.ranked else otherwise

    def seconds_at(self, source: Source | None) -> float:
        place = place_of(source)
        return self.seconds[self._places[place]] if place in self._places else 0.0


class Profile:
    """A loop's time includes that of its inner loops, whose own settings count as unlimited."""

    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.source = model.graph.loops[name].source
        self.trips = model.trips(name)
        self._entries, self._ranges = model.waits.entries[name], model.waits.steps_in(name)
        self._steps = [step for steps in self._ranges for step in steps]
        costs = model.costs
        self._uses = {step: costs.uses[step] for step in self._steps if step in costs.uses}
        self.seconds = sum(costs.seconds[step] for step in self._steps)
        self.share = self.seconds / (sum(costs.seconds) + costs.call_overhead_s)
        self.iteration_s = self.seconds / max(1, model.iterations(name))
        self.work_share = sum(costs.work[step] for step in self._steps) / self.seconds
        self.costly_share = sum(costs.seconds[step] for step in self._uses) / self.seconds
        self.locked_share = sum(use.locked for use in self._uses.values()) / self.seconds
        self.waiting_share = sum(use.waiting for use in self._uses.values()) / self.seconds

    def _lines(self, timed: Iterable[tuple[int, float]]) -> Lines:
        steps = self.model.unrolled.steps
        return Lines(((steps[step].node, seconds) for step, seconds in timed), self.source)

    @cached_property
    def lines(self) -> Lines:
        return self._lines((step, self.model.costs.work[step]) for step in self._steps)

    @cached_property
    def copies(self) -> WholeCopies | None:
        return whole_copies(self.model, self.name)

    @cached_property
    def locked_lines(self) -> Lines:
        return self._lines((step, use.locked) for step, use in self._uses.items())

    @cached_property
    def input_lines(self) -> Lines:
        steps, waits = self.model.unrolled.steps, self._uses.items()
        return self._lines((n, use.waiting) for n, use in waits if takes_input(steps[n].node))

    @cached_property
    def chain_lines(self) -> Lines:
        return self._lines((step, self.model.costs.work[step]) for step in self._chain[1])

    @cached_property
    def _alone(self) -> list[list[float]]:
        """For each entry, the work on the longest path through each iteration."""
        needs, work = self.model.waits.unlimited, self.model.costs.work
        return [
            [longest_path(needs, work, range(start, done + 1))[0] for start, done in spans]
            for spans in self._entries
        ]

    @property
    def cores_at_1(self) -> float:
        """The cores that one iteration could keep busy."""
        rest = self.seconds - sum(self.model.costs.work[step] for step in self._steps)
        cpu = sum(use.cpu for use in self._uses.values()) + self.seconds * (1 - self.costly_share)
        return cpu / (sum(map(sum, self._alone)) + rest)

    @property
    def holds_lock(self) -> bool:
        return self.locked_share >= MOSTLY

    @property
    def fills_cores(self) -> bool:
        return self.cores_at_1 >= SATURATED * self.model.cores

    @property
    def computes(self) -> bool:
        """Whether most of the time is in TensorFlow's own ops, which XLA or threads could speed."""
        steps, seconds = self.model.unrolled.steps, self.model.costs.seconds
        nodes = ((step, steps[step].node) for step in self._uses)
        others = (n for n, node in nodes if node and effect_of(node).does in ("call", "take"))
        return sum(seconds[step] for step in others) < MOSTLY * self.seconds

    def _chained(self, needs: Needs) -> tuple[float, list[int]]:
        """The slowest iteration is left out, since even independent ones must wait for it."""
        paths = [longest_path(needs, self.model.costs.work, steps) for steps in self._ranges]
        slowest, serial = sum(map(max, self._alone)), sum(map(sum, self._alone))
        if slowest >= ONE_ITERATION_ALONE * serial:
            return 0.0, []
        share = (sum(length for length, _ in paths) - slowest) / (serial - slowest)
        return min(1.0, max(0.0, share)), [step for _, path in paths for step in path]

    @cached_property
    def _chain(self) -> tuple[float, list[int]]:
        return self._chained(self.model.waits.unlimited)

    @property
    def chain_share(self) -> float:
        """0 if iterations can overlap fully, and 1 if not at all."""
        return self._chain[0]

    @property
    def paths(self) -> CriticalPaths:
        """The chain in each entry to the loop."""
        chain, starts = self._chain[1], [steps.start for steps in self._ranges]
        entries = groupby(chain, lambda step: bisect(starts, step))
        return tuple(tuple(steps) for _, steps in entries)

    @cached_property
    def without_side_effects(self) -> Needs:
        return self.model.waits.without_side_effects(self.name)

    @cached_property
    def chain_share_without_side_effects(self) -> float:
        return self._chained(self.without_side_effects)[0]

    @cached_property
    def chain_nodes(self) -> list[tuple[Node, float]]:
        steps, work = self.model.unrolled.steps, self.model.costs.work
        return [(node, work[n]) for n in self._chain[1] if (node := steps[n].node)]

    @property
    def chain_runs_through_condition(self) -> bool:
        """Whether the condition is all that makes the next iteration's slow work wait."""
        needs = list(self.model.waits.unlimited)
        for steps in self._ranges:
            for n in steps:
                node = self.model.unrolled.steps[n].node
                if node and node.op == "LoopCond" and node.loop == self.name:
                    needs[n] = ()
        return self._chained(needs)[0] < self.chain_share / 2

    @property
    def slowest_on_chain(self) -> Node:
        return self.chain_lines.nodes[self.chain_lines.first]
