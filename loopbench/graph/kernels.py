"""Finds the ops that can give two results for the same inputs, through the order inside them.

The cures were measured on TensorFlow 2.22, over 150 calls or more. One inter-op thread cures
neither AddN nor Merge. An eager AddN is steady, since Python holds its inputs.

These gave one result with eight intra-op threads, and so are taken to be steady: ScatterUpdate, the
ScatterNd and TensorScatter ops, the sparse optimiser ops but Adagrad's, segment and dense
reductions, matrix products, convolutions, pooling, batch normalisation and resizing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Literal

from loopbench.graph.body import behind_identities
from loopbench.graph.effects import effect_of, has, order_inside
from loopbench.graph.handles import FLOW
from loopbench.protocol.loop_graph import LoopGraph, Node, Nodes

ADDS = ("Add", "AddV2", "AddN")
_FEWEST_SHARED_OUT = 1024  # indices; a scatter or a bincount gives fewer to one thread
_VIEWS = (  # their output is new, or else shares the memory of their first input
    *("Identity", "Reshape", "Squeeze", "ExpandDims", "Transpose", "Cast"),
    *("Slice", "StridedSlice", "Sum", "Mean"),
)

# Whether a sum may write into an input: always, never, one of those two, or as the schedule has it.
_Buffer = Literal["free", "held", "settled", "contested"]


def unsteady_kernels(graph: LoopGraph, nodes: Nodes) -> Iterator[Node]:
    """`nodes` are the graph's own, or those of one of its functions that XLA does not compile."""
    yield from (node for node in nodes.values() if _threads_meet(graph, node))
    yield from _executed_sums(nodes) if nodes is graph.nodes else _written_sums(graph, nodes)


def _threads_meet(graph: LoopGraph, node: Node) -> bool:
    if order_inside(node.op) != "threads" or graph.one_intra_thread:
        return False
    if (graph.op_determinism and has(node, "determinable")) or (node.exact and has(node, "rounds")):
        return False
    fewest = _FEWEST_SHARED_OUT if "Scatter" in node.op or "Bincount" in node.op else 2
    return node.colliding is None or node.colliding >= fewest


def _is_long_sum(node: Node) -> bool:
    return len(node.inputs) > 2 and has(node, "buffers") and not node.exact


def _executed_sums(nodes: Nodes) -> Iterator[Node]:
    """AddN swaps its first free input with its first input. Floats commute, so the result only
    changes if that is the third or a later one."""
    if not (sums := list(filter(_is_long_sum, nodes.values()))):
        return
    buffers = _Buffers(nodes, sums)
    for node in sums:
        terms = sorted(node.inputs, key=lambda term: _keeps_its_name(nodes[term[0]]))
        found = [buffers.of(term, node) for term in terms]
        tried = found[: found.index("free") + 1] if "free" in found else found
        if "contested" in tried and set(tried[2:]) - {"held"}:
            yield node


def _keeps_its_name(term: Node) -> bool:
    """The optimiser sorts the terms by name, and a copy of the program has other names for its
    arguments. So those count as the first terms, which is the worst case."""
    return term.op != "_Arg" and not term.name.startswith("Func/")


class _Buffers:
    """Says who else holds the memory of a term at the moment when its sum runs."""

    def __init__(self, nodes: Nodes, sums: list[Node]) -> None:
        self._nodes = nodes
        self._bits = {node.name: 1 << number for number, node in enumerate(sums)}
        self._writers = [n for n in nodes.values() if n.state_inputs and _may_write(n)]
        # The runtime may still merge two ops that compute the same, and with them their users.
        self._users: defaultdict[tuple[object, ...], list[Node]] = defaultdict(list)
        earlier: dict[str, list[str]] = {name: [] for name in nodes}
        later: dict[str, list[str]] = {name: [] for name in nodes}
        for node in nodes.values():
            for name, _ in node.inputs:
                self._users[_work(nodes[name])].append(node)
            for name in () if node.op in FLOW else (*node.controls, *dict(node.inputs)):
                earlier[node.name].append(name)
                later[name].append(node.name)
        self._follows, self._precedes = self._sums_among(earlier), self._sums_among(later)

    def _sums_among(self, neighbours: dict[str, list[str]]) -> dict[str, int]:
        """For each node, the bitset of the sums that these edges lead to."""
        found = dict.fromkeys(neighbours, 0)
        for name in TopologicalSorter(neighbours).static_order():
            for other in neighbours[name]:
                found[name] |= found[other] | self._bits.get(other, 0)
        return found

    def of(self, term: tuple[str, int], total: Node) -> _Buffer:
        node, bit = self._nodes[term[0]], self._bits[total.name]
        origin, users = behind_identities(self._nodes, node.name), self._users[_work(node)]
        if origin.op in ("Const", "_Arg") or origin.invariant:
            return "held"  # by the kernel, the caller or the loop
        if any(term in user.inputs and self._follows[user.name] & bit for user in users):
            return "held"
        done = sum(has(user, "copies") for user in users if self._precedes[user.name] & bit)
        if has(node, "copies") and done == len(users) - 1:
            return "free"
        return self._passed_along(node, bit)

    def _passed_along(self, node: Node, bit: int) -> _Buffer:
        """Follows memory that has one user at a time back to where it came from."""
        is_whole = True
        while len(self._users[_work(node)]) == 1:
            if has(node, "copies"):
                return "free" if is_whole else "settled"
            if node.op == "ReadVariableOp":  # a write makes the variable let go of its memory
                waits = all(self._follows[writer.name] & bit for writer in self._writers)
                return "settled" if waits else "contested"
            if node.op not in _VIEWS:
                break
            is_whole = is_whole and node.op in ("Identity", "Reshape")
            node = self._nodes[node.inputs[0][0]]
        return "contested"


def _may_write(node: Node) -> bool:
    return effect_of(node).does not in ("route", "read")


def _work(node: Node) -> tuple[object, ...]:
    return node.op, *sorted(node.inputs)


def _written_sums(graph: LoopGraph, nodes: Nodes) -> Iterator[Node]:
    """A function is seen before it is optimised. That turns `a + b + c` into an AddN, even across
    a call, and changes who holds its inputs. So any sum of three floats counts."""

    def adds(node: Node) -> bool:
        inlined = graph.inside(node) if node.op.endswith("Call") and not node.compiled else ()
        return any(op.op in ADDS and not op.exact for op in (node, *inlined))

    uses = Counter(name for node in nodes.values() for name, _ in node.inputs)
    for node in nodes.values():
        terms = (behind_identities(nodes, name) for name, _ in node.inputs)
        if _is_long_sum(node) or (
            adds(node)
            and any(adds(term) and (term.calls or uses[term.name] == 1) for term in terms)
        ):
            yield replace(node, op="AddN")
