"""Finds the pairs of ops that conflict: they touch the same state, and one of them changes it."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from loopbench.graph.effects import StateKind, effect_of, has
from loopbench.graph.touches import Touch, Touches, clashes
from loopbench.protocol.evidence import Access
from loopbench.protocol.loop_graph import LoopGraph

Pair = tuple[str, str]  # of node names, sorted; an op can conflict with itself in other iterations


class Conflict(NamedTuple):
    kind: StateKind
    presumed_harmless: bool  # it conflicts only if a callback does more than the graph was told
    depth: int = 0  # each iteration of this many loops, from the outermost, has state of its own


def pair_of(name: str, other: str) -> Pair:
    return (name, other) if name <= other else (other, name)


class SharedState:
    """Get one from `shared_state`."""

    def __init__(self, graph: LoopGraph) -> None:
        found = Touches(graph)
        self.touches, self.unvouched = found.in_graph, found.unvouched
        self.conflicts: dict[Pair, Conflict] = {}
        for writer, other in clashes(self.touches):
            pair, conflict = pair_of(writer.node.name, other.node.name), _conflict(writer, other)
            if (
                writer.node is not other.node
                or len(graph.nesting(writer.node.loop)) > conflict.depth
            ):
                known = self.conflicts.get(pair, conflict)
                self.conflicts[pair] = min(known, conflict, key=lambda each: each[1:])
        # tf.py_function runs eagerly, so its Python can use any variable without the graph knowing.
        held = {t.node.name for t in self.touches if t.node.state_inputs and t.private_to is None}
        for touch in self.touches:
            for name in held if has(touch.op, "eager") else ():
                self.conflicts.setdefault(
                    pair_of(touch.node.name, name), Conflict("variable", True)
                )
        conflicting = {name for pair in self.conflicts for name in pair}
        self.verbs: dict[str, str] = {  # read, write, draw, take or call, for each op in a conflict
            touch.node.name: _verb(touch)
            for touch in sorted(self.touches, key=lambda touch: touch.writes)
            if touch.node.name in conflicting
        }

    def presumed_harmless(self, pairs: Iterable[Pair]) -> bool:
        return all(self.conflicts[pair].presumed_harmless for pair in pairs)

    def rivals(self, steps: Sequence[Access], pairs: Collection[Pair]) -> list[int]:
        """For each step, the bitset of the steps that it conflicts with through these pairs."""
        partners: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        for pair in pairs:
            for name, other in {pair, pair[::-1]}:
                partners[name].append((other, self.conflicts[pair].depth))
        depths = {self.conflicts[pair].depth for pair in pairs}
        alike: defaultdict[Access, int] = defaultdict(int)
        for place, (name, iteration) in enumerate(steps):
            for around in {iteration[:depth] for depth in depths} if name in partners else ():
                alike[name, around] |= 1 << place

        @functools.cache  # a long loop's steps then share one object
        def of(name: str, around: tuple[int, ...]) -> int:
            return sum(alike[other, around[:depth]] for other, depth in partners[name])

        return [of(name, iteration[: max(depths, default=0)]) for name, iteration in steps]

    def unordered(
        self, steps: Sequence[Access], before: Sequence[int], pairs: Collection[Pair]
    ) -> list[Pair]:
        """The pairs in which two steps can swap. `before` has what each step must wait for."""
        of_node: defaultdict[str, int] = defaultdict(int)
        overtaken: defaultdict[str, int] = defaultdict(int)
        for place, ((name, _), rivals) in enumerate(
            zip(steps, self.rivals(steps, pairs), strict=True)
        ):
            of_node[name] |= 1 << place
            overtaken[name] |= rivals & ((1 << place) - 1) & ~before[place]
        return [(a, b) for a, b in pairs if overtaken[a] & of_node[b] or overtaken[b] & of_node[a]]


shared_state = functools.lru_cache(maxsize=4)(SharedState)


def _conflict(writer: Touch, other: Touch) -> Conflict:
    drawn = effect_of(writer.op).does == effect_of(other.op).does == "draw"
    harmless = writer.kind == "Python state" and (has(writer.op, "pure") or has(other.op, "pure"))
    depth = len(writer.private_to or ()) if writer.private_to == other.private_to else 0
    return Conflict("random stream" if drawn else writer.kind, harmless, depth)


def _verb(touch: Touch) -> str:
    does = effect_of(touch.node).does
    return does if does in ("draw", "take", "call") else "write" if touch.writes else "read"
