"""Finds a loop's counter, and says whether common claims about its order are true."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import computed_field

from loopbench.graph.body import SWITCHES, carries, closure
from loopbench.graph.effects import is_plumbing, is_print
from loopbench.graph.influence import passed_inputs
from loopbench.orders import words
from loopbench.orders.events import Order
from loopbench.orders.identify import chained
from loopbench.orders.lanes import Lanes
from loopbench.protocol.loop_graph import LoopGraph, Node


@dataclass(frozen=True)
class Claim:
    name: Literal["never_overlaps", "can_finish_first", "cannot_overtake"]
    """What is claimed of the counter: that its iterations never overlap, that it can finish before
    `other` starts, or that `other` cannot get ahead of it."""
    counter: str
    """The label of the event that advances or prints the counter."""
    other: str | None
    """The label of the event that it is compared with."""
    holds: bool
    """Whether the claim is true at this setting."""
    from_setting: int | None = None
    """For `can_finish_first`: the least parallel_iterations at which it holds; null if there is
    none."""
    lag: int | None = None
    """For `cannot_overtake`: iteration k of `other` needs iteration k - lag of the counter; null if
    it needs none."""

    @computed_field
    @property
    def sentence(self) -> str:
        """The claim and its answer, in words."""
        return words.claim(self)


def lane(events: Order, label: str) -> list[int]:
    return [number for number, event in enumerate(events) if event.label == label]


def can_finish_first(needs: Sequence[int], counter: list[int], other: list[int]) -> bool:
    mask = sum(1 << number for number in other)
    return not any(needs[number] & mask for number in counter)


def least_setting(
    events: Order, counter: str, other: str, needs_at: Callable[[int], Sequence[int]]
) -> int | None:
    """The least at which the counter can finish before the other lane starts."""
    ours, theirs = lane(events, counter), lane(events, other)
    last, first = events[ours[-1]].iteration[0], events[theirs[0]].iteration[0]

    def holds(setting: int) -> bool:
        return can_finish_first(needs_at(setting), ours, theirs)

    # Below this range the counter's last iteration cannot start in time. Above it, nothing changes.
    settings = range(max(1, last - first + 1), last + 2)
    if holds(settings[0]):
        return settings[0]
    return settings[bisect.bisect(settings, False, key=holds)] if holds(settings[-1]) else None


def claims_of(
    events: Order,
    needs: Sequence[int],
    counter: str,
    others: dict[str, int | None],
) -> Iterator[Claim]:
    """`others` gives each other lane of the loop its `least_setting`."""
    ours = lane(events, counter)
    yield Claim("never_overlaps", counter, None, chained(needs, ours))
    for other, setting in others.items():
        theirs = lane(events, other)
        holds = can_finish_first(needs, ours, theirs)
        yield Claim("can_finish_first", counter, other, holds, from_setting=setting)
        if [events[number].iteration for number in ours] == [(k,) for k in range(len(ours))]:
            lag = _lag(events, needs, ours, theirs)
            yield Claim("cannot_overtake", counter, other, lag in (0, 1), lag=lag)


def _lag(events: Order, needs: Sequence[int], ours: list[int], theirs: list[int]) -> int | None:
    mask, lag = sum(1 << number for number in ours), 0
    for number in theirs:
        if free := mask & ~needs[number]:
            first_free = events[(free & -free).bit_length() - 1]
            lag = max(lag, events[number].iteration[0] - first_free.iteration[0] + 1)
    return lag if lag <= 1 or any(needs[number] & mask for number in theirs) else None


def counter_lanes(graph: LoopGraph, lanes: Lanes) -> list[str]:
    """For each outermost loop, the lane that advances its counter or else shows only that."""
    found = []
    for condition in graph.nodes.values():
        if condition.op != "LoopCond" or len(graph.nesting(condition.loop)) != 1:
            continue
        inside = {
            label: nodes for label, nodes in lanes.nodes.items() if nodes[0].loop == condition.loop
        }
        advancing, showing = [], []
        for variable in _variables(graph, _made_from(graph, condition)):
            update = set(_update(graph, variable))
            if _variables(graph, update) != [variable]:
                continue
            for label, nodes in inside.items():
                sources = [source for node in nodes for source in _made_from(graph, node)]
                if set(_variables(graph, sources)) != {variable}:
                    continue
                if update.issuperset(nodes):
                    advancing.append(label)
                elif all(_only_shows(source) or source in update for source in sources):
                    showing.append(label)
        found += (advancing + showing)[:1]
    return found


def _only_shows(node: Node) -> bool:
    return is_plumbing(node) or is_print(node.op) or node.op in ("StringFormat", "StringJoin")


def _made_from(graph: LoopGraph, node: Node) -> list[Node]:
    """The node and all that its value comes from, within one iteration of an outermost loop."""

    def inputs(name: str) -> list[str]:
        step = graph.nodes[name]
        if step.loop == node.loop and carries(graph, step):
            return []
        names = passed_inputs(step)
        if (
            step.op in SWITCHES
            and graph.nodes[names[1]].op == "LoopCond"
            and step.loop == node.loop
        ):
            return names[:1]
        return [name for name in names if graph.nodes[name].loop]

    return [graph.nodes[name] for name in closure([node.name], inputs)]


def _variables(graph: LoopGraph, nodes: Iterable[Node]) -> list[Node]:
    """The loop variables among the nodes, less those that only carry a constant round."""
    carried = (n for n in nodes if carries(graph, n) and len(graph.nesting(n.loop)) == 1)
    return [n for n in carried if any(not is_plumbing(step) for step in _update(graph, n))]


def _update(graph: LoopGraph, variable: Node) -> list[Node]:
    inputs = (graph.nodes[name] for name, _ in variable.inputs)
    return _made_from(graph, next(node for node in inputs if node.op == "NextIteration"))
