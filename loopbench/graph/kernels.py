"""Finds the ops that can give two results for the same inputs, through the order inside them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from loopbench.graph.body import behind_identities
from loopbench.graph.effects import has, order_inside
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
    sums = list(filter(_is_long_sum, nodes.values()))
    buffers = _Buffers(nodes if sums else {})
    for node in sums:
        terms = sorted((nodes[name] for name, _ in node.inputs), key=_keeps_its_name)
        found = [buffers.of(term.name) for term in terms]
        tried = found[: found.index("free") + 1] if "free" in found else found
        if "contested" in tried and set(tried[2:]) - {"held"}:
            yield node


def _keeps_its_name(term: Node) -> bool:
    """The optimiser sorts the terms by name, and a copy of the program has other names for its
    arguments. So those count as the first terms, which is the worst case."""
    return term.op != "_Arg" and not term.name.startswith("Func/")


class _Buffers:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        # The runtime may still merge two ops that compute the same, and with them their uses.
        self._uses = Counter(_work(nodes[name]) for n in nodes.values() for name, _ in n.inputs)

    def of(self, name: str) -> _Buffer:
        origin = behind_identities(self._nodes, name)
        if origin.op in ("Const", "_Arg") or origin.invariant:
            return "held"  # by the kernel, the caller or the loop
        node, is_whole = self._nodes[name], True
        while self._uses[_work(node)] == 1:
            if has(node, "copies"):
                return "free" if is_whole else "settled"
            if node.op not in _VIEWS:
                break
            is_whole = is_whole and node.op in ("Identity", "Reshape")
            node = self._nodes[node.inputs[0][0]]
        return "contested"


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
