"""What each step waits for, as it is or with a blocking edge removed."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.speed.predict.costs import takes_input
from loopbench.speed.predict.side_effects import ordering_edges

UNLIMITED = 10**9
Needs = list[tuple[int, ...]]  # by step


class Span(NamedTuple):
    """An iteration's steps, with those of its inner loops, lie from its start to its done."""

    start: int
    done: int


class Waits:
    def __init__(self, unrolled: Unrolled) -> None:
        self._unrolled, self._steps = unrolled, unrolled.steps
        wide = dict.fromkeys(unrolled.graph.loops, UNLIMITED)
        self.unlimited: Needs = [
            tuple([earlier for earlier, _ in unrolled.before(step, wide)])
            for step in range(len(self._steps))
        ]
        # By loop, each entry to it. The last span of an entry only tests the condition.
        self.entries: defaultdict[str, list[list[Span]]] = defaultdict(list)
        starts = []
        inputs = {name for name, node in unrolled.graph.nodes.items() if takes_input(node)}
        last_take: dict[str, int] = {}
        for number, step in enumerate(self._steps):
            if step.live and (name := step.access[0]) in inputs:  # a source gives one at a time
                self.unlimited[number] += (last_take[name],) if name in last_take else ()
                last_take[name] = number
            elif step.kind == "start":
                starts.append(number)
            elif step.kind == "done" and step.loop:
                if step.iteration[-1] == 0:
                    self.entries[step.loop].append([])
                self.entries[step.loop][-1].append(Span(starts.pop(), number))

    def begin_running(self, steps: Collection[int]) -> None:
        """Makes what follows a branch wait for these steps in it, though the trace passed it by."""
        reached = {step for step in steps if not self._steps[step].live}
        for number in range(min(reached, default=len(self._steps)), len(self._steps)):
            if self._steps[number].live:
                inputs = self._unrolled.inputs_of_merge(number)
                self.unlimited[number] += tuple(reached.intersection(inputs))
            elif self._steps[number].node and reached.intersection(self.unlimited[number]):
                reached.add(number)

    def steps_in(self, loop: str) -> list[range]:
        return [range(spans[0].start, spans[-1].done + 1) for spans in self.entries[loop]]

    def limited_by(self, needs: Needs, settings: LoopSettings) -> Needs:
        needs = list(needs)
        for loop, entries in self.entries.items():
            setting = self._unrolled.setting_of(loop, settings)
            for spans in entries:
                for retired, span in zip(spans, spans[setting:], strict=False):
                    needs[span.start] += (retired.done,)
        return needs

    def without_side_effects(self, loop: str) -> Needs:
        """What each step would wait for if nothing in the loop, or in one around it, were
        stateful."""
        graph, needs = self._unrolled.graph, list(self.unlimited)
        edges = ordering_edges(graph, graph.nesting(loop)[0])
        for number, step in enumerate(self._steps):
            if step.node and (dropped := edges.get(step.node.name)):
                befores = ((n, self._steps[n].node) for n in needs[number])
                needs[number] = tuple(
                    n for n, node in befores if not node or node.name not in dropped
                )
        return needs

    def without_carried_values(self, loop: str) -> Needs:
        """What each step would wait for if every iteration had its loop variables at the start."""
        needs = list(self.unlimited)
        for spans in self.entries[loop]:
            firsts = self._merges(loop, spans[0])
            for before, span in zip(spans, spans[1:], strict=False):
                for name, step in self._merges(loop, span).items():
                    if any(
                        (n := self._steps[e].node) and n.op == "NextIteration" for e in needs[step]
                    ):
                        # What follows the loop still waits for all of it.
                        needs[step] = (
                            span.start,
                            before.done if span is spans[-1] else firsts[name],
                        )
        return needs

    def _merges(self, loop: str, span: Span) -> dict[str, int]:
        nodes = ((n, self._steps[n].node) for n in range(*span))
        return {
            node.name: n for n, node in nodes if node and node.op == "Merge" and node.loop == loop
        }


def earliest_finishes(needs: Needs, weights: Sequence[float]) -> list[float]:
    finish: list[float] = []
    for befores, weight in zip(needs, weights, strict=True):
        finish.append(weight + max(map(finish.__getitem__, befores), default=0.0))
    return finish


def longest_path(needs: Needs, weights: Sequence[float], steps: range) -> tuple[float, list[int]]:
    """Its length, and its steps in order. Edges from before `steps` do not count."""
    first = steps.start
    finish: list[float] = []
    came_from: list[int] = []
    for step in steps:
        latest, source = -1.0, -1
        for earlier in needs[step]:
            if earlier >= first and finish[earlier - first] > latest:
                latest, source = finish[earlier - first], earlier
        finish.append(weights[step] + latest if source >= 0 else weights[step])
        came_from.append(source)
    length = max(finish)
    path = [steps[-1] - finish[::-1].index(length)]
    while (source := came_from[path[-1] - first]) >= 0:
        path.append(source)
    return length, path[::-1]
