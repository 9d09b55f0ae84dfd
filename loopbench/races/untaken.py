"""Conflicts that the traced call did not exercise, but that another call can.

One call stands for all only as far as constants decide its branches and trip counts. Where an
argument, state or Python decides them, or only the first iterations were traced, a step that did
not run may still race, and a wait that ordered two steps may be gone.
"""

import functools
from collections import defaultdict
from collections.abc import Collection

from loopbench.graph.influence import Influence
from loopbench.graph.shared_state import Pair, shared_state
from loopbench.graph.unrolled import Iteration, LoopSettings, Unrolled, UnrolledStep
from loopbench.protocol.loop_graph import Node
from loopbench.races.accesses import MOST_ACCESSES, members


def untaken_conflicts(
    unrolled: Unrolled, pairs: Collection[Pair], settings: LoopSettings
) -> set[str]:
    """The nodes of those pairs for which the traced call is no proof of order."""
    if not pairs:
        return set()
    untaken = _Untaken(unrolled, {name for pair in pairs for name in pair})
    return untaken.in_short_loops(pairs, settings) | untaken.in_branches(pairs, settings)


class _Untaken:
    def __init__(self, unrolled: Unrolled, names: Collection[str]) -> None:
        self._unrolled, self._graph = unrolled, unrolled.graph
        self._influence = Influence(self._graph)
        self._names = names
        # A shortened copy does not show which way even constants decide in later iterations.
        self._is_fixed = functools.cache(
            lambda name: not unrolled.cut and self._influence.is_constant(name)
        )
        self._trips: dict[tuple[str | None, Iteration], int] = {
            (step.loop, step.iteration[:-1]): step.iteration[-1]
            for step in unrolled.steps
            if step.kind == "start"
        }

    def _may_run(self, node: Node) -> bool:
        """Whether a branch around the node can go another way in another call."""
        predicates = self._influence.predicates(node)
        branches = (name for name in predicates if self._graph.nodes[name].op != "LoopCond")
        return not all(map(self._is_fixed, branches))

    def in_short_loops(self, pairs: Collection[Pair], settings: LoopSettings) -> set[str]:
        """It takes two iterations to show whether one waits for the other."""
        most: defaultdict[str | None, int] = defaultdict(int)
        for (loop, _), trips in self._trips.items():
            most[loop] = max(most[loop], trips)
        short = {
            node.loop
            for node in self._graph.nodes.values()
            if node.op == "LoopCond"
            and node.loop
            and most[node.loop] < min(2, self._unrolled.setting_of(node.loop, settings))
            and (not self._is_fixed(node.name) or self._may_run(node))
        }
        return {
            name
            for pair in pairs
            for name in pair
            if short.intersection(self._graph.nesting(self._graph.nodes[name].loop))
        }

    def in_branches(self, pairs: Collection[Pair], settings: LoopSettings) -> set[str]:
        """The model holds the steps of a branch that was not taken, with all that they wait for."""
        nodes, steps = self._graph.nodes, self._unrolled.steps
        optional = {name for name in self._names if self._may_run(nodes[name])}
        deciders = {name: self._influence.deciders(node) for name, node in nodes.items()}
        merges = {name for name in nodes if deciders[name]}
        open_merges = {name for name in merges if not all(map(self._is_fixed, deciders[name]))}
        conditions = (node for node in nodes.values() if node.op == "LoopCond")
        open_loops = {n.loop for n in conditions if n.loop and not self._is_fixed(n.name)}
        if not (open_merges or open_loops):
            pairs = [pair for pair in pairs if optional.intersection(pair)]
        involved = {name for pair in pairs for name in pair}
        chosen = [
            (number, step.node.name)
            for number, step in enumerate(steps if pairs else ())
            if step.node
            and step.node.name in involved
            and (step.live or (step.node.name in optional and self._in_a_body(step)))
        ][:MOST_ACCESSES]
        numbers = [number for number, _ in chosen]
        # A step in a branch is waited for through that branch. Any other must be through all.
        in_a_branch = sum(1 << place for place, (_, name) in enumerate(chosen) if name in optional)
        somehow = self._unrolled.happens_before(numbers, settings, merges, strongest=True)
        always = self._unrolled.happens_before(numbers, settings, open_merges, False, open_loops)
        before = [sure | (may & in_a_branch) for sure, may in zip(always, somehow, strict=True)]
        rivals = shared_state(self._graph).rivals([steps[n].access for n in numbers], pairs)
        found: set[str] = set()
        for place, (number, name) in enumerate(chosen):
            for rival in members(rivals[place] & ((1 << place) - 1) & ~before[place]):
                other, its_name = chosen[rival]
                if not self._exclusive(steps[number], steps[other]):
                    found |= {name, its_name}
                    break
        return found

    def _in_a_body(self, step: UnrolledStep) -> bool:
        """The last iteration of a loop only finds that the condition is false."""
        around = enumerate(self._graph.nesting(step.loop))
        return all(step.iteration[n] < self._trips[loop, step.iteration[:n]] for n, loop in around)

    def _exclusive(self, step: UnrolledStep, other: UnrolledStep) -> bool:
        """Whether they are on opposite sides of one decision."""
        assert step.node and other.node
        depths = (
            len(self._graph.nesting(self._graph.nodes[predicate].loop))
            for predicate in self._influence.excluding(step.node, other.node)
        )
        return any(step.iteration[:depth] == other.iteration[:depth] for depth in depths)
