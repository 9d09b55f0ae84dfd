"""The steps of a call that touch shared state, and the orders in which they can run.

A step is known by its place in the serial order: one iteration at a time, and within one by source
line, as far as the graph allows. Sets of steps are bitsets.
"""

import functools
import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from loopbench.errors import InputError, did_you_mean
from loopbench.graph.body import Unmodelled
from loopbench.graph.effects import effect_of
from loopbench.graph.shared_state import Pair, SharedState, pair_of, shared_state
from loopbench.graph.unrolled import LoopSettings, Unrolled
from loopbench.logs.prints import label_of
from loopbench.orders.events import Event
from loopbench.orders.violation import Explainer, Violation
from loopbench.protocol.evidence import Access, Survey
from loopbench.protocol.loop_graph import LoopGraph, Source

MOST_ACCESSES = 40_000
SERIAL, FREE = "serial", "free"  # orders of all accesses: one at a time, and with no gates
_WORD = re.compile(r"((?:read|write|draw|take|call):[^@]*)(?:@([0-9]{1,9}(?:\.[0-9]{1,9})*))?")


def members(bits: int) -> Iterator[int]:
    """Highest first."""
    while bits:
        yield (top := bits.bit_length() - 1)
        bits ^= 1 << top


def last_iteration(text: str) -> int | None:
    """The highest that an order of accesses names. None if it is not spelt as one."""
    if text.strip() in (SERIAL, FREE):
        return 0
    words = [word for word in map(_WORD.fullmatch, text.split()) if word]
    return max((int(k) for word in words for k in (word[2] or "0").split(".")), default=None)


def names_accesses(text: str, survey: Survey) -> bool:
    """Whether an order is one of accesses, such as `read:23@1 write:24@0`, and not of prints."""
    first = text.split()[0].partition("@")[0]
    printed = set(map(label_of, survey.messages))
    spelt_so = text.strip() in (SERIAL, FREE) or bool(_WORD.match(first))
    return bool(survey.graph) and first not in printed and spelt_so


class Accesses:
    def __init__(self, unrolled: Unrolled, settings: LoopSettings) -> None:
        self.unrolled, self.settings, self.graph = unrolled, settings, unrolled.graph
        self.state = state = shared_state(self.graph)
        self.labels = _labels(self.graph, state)
        ran = {
            number: step.access
            for number, step in enumerate(unrolled.steps)
            if step.node and step.row is not None and step.node.name in state.verbs
        }
        if len(ran) > MOST_ACCESSES:
            raise Unmodelled(
                f"a call touches shared state {len(ran):,} times, and the limit is "
                f"{MOST_ACCESSES:,}; use fewer iterations"
            )
        numbers = list(ran)
        self._one_at_a_time = dict.fromkeys(self.graph.loops, 1)
        before = unrolled.happens_before(numbers, self._one_at_a_time, strongest=True)
        serial = _by_priority(_direct(before), lambda n: self._position(ran[numbers[n]]))
        self.numbers = [numbers[n] for n in serial]  # their places in `unrolled.steps`
        self.steps: list[Access] = [ran[number] for number in self.numbers]
        self._places = {step: place for place, step in enumerate(self.steps)}
        self._rivals = functools.lru_cache(8)(functools.partial(state.rivals, self.steps))

    def _position(self, step: Access) -> list[Any]:
        """Sorts as the source reads, whatever order TensorFlow lists its nodes in."""
        node, key = self.graph.nodes[step[0]], []
        for loop, number in zip(self.graph.nesting(node.loop), step[1], strict=True):
            key.append((_line(self.graph.loops[loop].source), loop, number))
        # A step that may wait for an element goes after those that may bring it.
        line = math.inf if self.state.verbs[node.name] == "take" else _line(node.source)
        return [*key, (line, self.labels[node.name], 0)]

    def _before(self, settings: LoopSettings, strongest: bool) -> list[int]:
        return self.unrolled.happens_before(self.numbers, settings, strongest=strongest)

    @cached_property
    def before(self) -> list[int]:
        return self._before(self.settings, strongest=True)

    @cached_property
    def _needs(self) -> list[list[int]]:
        return _direct(self.before)

    def unordered(self, one_at_a_time: bool = False) -> list[Pair]:
        """The conflicts of which the graph leaves some two steps free to swap."""
        before = self._before(self._one_at_a_time if one_at_a_time else self.settings, False)
        return self.state.unordered(self.steps, before, self.state.conflicts)

    def passable(self, pairs: Collection[Pair]) -> list[int]:
        """For each step, the earlier ones that it conflicts with and can overtake."""
        rivals = enumerate(self.rivals(pairs))
        return [bits & ((1 << place) - 1) & ~self.before[place] for place, bits in rivals]

    def rivals(self, pairs: Collection[Pair]) -> list[int]:
        """For each step, those that conflict with it through one of the pairs."""
        return self._rivals(frozenset(pairs))

    def can_block(self, place: int) -> bool:
        return self.state.verbs[self.steps[place][0]] == "take"

    def pair(self, place: int, other: int) -> Pair:
        return pair_of(self.steps[place][0], self.steps[other][0])

    def prioritised(self, key: Callable[[int], Any], pinned: Collection[Pair]) -> list[int]:
        """Low keys go as early as they can. Pinned conflicts keep their serial order."""
        held = self.rivals(pinned)
        needs = [
            [*direct, *members(held[n] & ((1 << n) - 1) & ~self.before[n])]
            for n, direct in enumerate(self._needs)
        ]
        return _by_priority(needs, key)

    def completed(self, named: Sequence[Access]) -> list[Access]:
        """The whole order that a few named steps stand for.

        Steps that are serially before them all go first. Each named step then follows what it
        needs, and the rest comes last. If a step is not one of the surveyed call, the order leads
        down another branch, where only the named steps are known.
        """
        if not all(step in self._places for step in named):
            return list(named)
        places = [self._places[step] for step in named]
        order = list(range(min(places)))
        done = (1 << len(order)) - 1
        for place in places:
            missing = (self.before[place] | 1 << place) & ~done
            order += sorted(members(missing))
            done |= missing
        order += sorted(members(((1 << len(self.steps)) - 1) & ~done))
        return [self.steps[place] for place in order]

    def forbidden(self, named: Sequence[Access]) -> Violation | None:
        if not all(step in self._places for step in named):
            return None
        places = [self._places[step] for step in named]
        to_come = sum(1 << place for place in places)
        for place in places:
            to_come ^= 1 << place
            if late := self.before[place] & to_come:
                events = {
                    number: Event(self.labels[name], at)
                    for number, (name, at) in zip(self.numbers, self.steps, strict=True)
                }
                return Explainer(self.unrolled, self.settings, events).explain(
                    self.numbers[place], {self.numbers[n] for n in members(late)}
                )
        return None

    def text(self, steps: Sequence[Access]) -> str:
        return " ".join(str(Event(self.labels[name], at)) for name, at in steps)

    def parse(self, text: str) -> list[Access]:
        nodes = {label: self.graph.nodes[name] for name, label in self.labels.items()}
        steps: dict[Access, None] = {}
        for word in text.split():
            match = _WORD.fullmatch(word)
            if not match or match[1] not in nodes:
                label = word.partition("@")[0]
                hint = "" if label in nodes else did_you_mean(label, nodes)
                raise InputError(
                    f"The order has {word[:40]}, which names no use of shared state in this "
                    f"program.{hint} `loopbench check` prints the orders that matter."
                )
            node, at = nodes[match[1]], tuple(map(int, match[2].split("."))) if match[2] else ()
            if len(at) != (depth := len(self.graph.nesting(node.loop))):
                example = self.text([(node.name, (0,) * depth)])
                raise InputError(
                    f"The order has {word}, which has the wrong number of iteration indices. Write "
                    f"it like {example}."
                )
            if (node.name, at) in steps:
                raise InputError(f"The order has {word} twice. Name it only once.")
            steps[node.name, at] = None
        return list(steps)


def _line(source: Source | None) -> int:
    return source.line if source else 0


def _labels(graph: LoopGraph, state: SharedState) -> dict[str, str]:
    """`write:24` for a write at line 24, and `write:24/2` for a second one there."""
    # TensorFlow's own arrays come last, so that the user's state has the short labels.
    nodes = [graph.nodes[name] for name in state.verbs]
    nodes.sort(key=lambda node: (effect_of(node).state == "tensor array", node.path, node.name))
    seen: Counter[str] = Counter()
    labels = {}
    for node in nodes:
        label = f"{state.verbs[node.name]}:{_line(node.source)}"
        seen[label] += 1
        labels[node.name] = label if seen[label] == 1 else f"{label}/{seen[label]}"
    return labels


def _direct(before: Sequence[int]) -> list[list[int]]:
    """For each step, enough of its ancestors to imply the others. Ancestors have lower numbers."""
    direct: list[list[int]] = []
    for rest in before:
        direct.append([])
        while rest:
            direct[-1].append(top := rest.bit_length() - 1)
            rest &= ~(before[top] | 1 << top)
    return direct


def _by_priority(needs: Sequence[Sequence[int]], key: Callable[[int], Any]) -> list[int]:
    """An allowed order in which low keys go early. It is built from its end, so that an early step
    pulls all that it needs forward with it."""
    ranks = {step: rank for rank, step in enumerate(sorted(range(len(needs)), key=key))}
    waited_for = Counter(step for earlier in needs for step in earlier)
    free = [(-rank, step) for step, rank in ranks.items() if not waited_for[step]]
    heapq.heapify(free)
    order = []
    while free:
        order.append(heapq.heappop(free)[1])
        for step in needs[order[-1]]:
            waited_for[step] -= 1
            if not waited_for[step]:
                heapq.heappush(free, (-ranks[step], step))
    return order[::-1]
