"""Finds the whole tensors that a loop copies in each iteration, where a row would do."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from loopbench.graph.body import carries, closure
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.speed.predict.drift import sliced_s
from loopbench.speed.predict.prediction import Model
from loopbench.thresholds import CHEAP_ITERATION_S, COSTLY_S, LIKELY_GAIN

_HANDS_ON = re.compile(r"Identity|Switch|Merge|EnsureShape|Reshape|StopGradient|Snapshot|Cast")
_GROWS = re.compile(r"(_Mkl\w*?)?(Concat(V2)?|Pad(V2)?)")
_ADDS = re.compile(r"(_Mkl\w*?)?Add(N|V2)?")
_FILLS_OUT = re.compile(r"StridedSliceGrad|UnsortedSegmentSum|ScatterNd|Pad")
_PICKS = re.compile(r"StridedSlice|Slice|(Resource)?Gather(V2|Nd)?")


class WholeCopies(NamedTuple):
    cause: Literal["growing_tensor", "sliced_gradient"]
    op: str
    source: Source | None  # the line that grows the tensor, or that slices it
    share: float  # of the call's work
    gain: float  # of the call, without them
    nodes: frozenset[str]  # the ops that make them


def whole_copies(model: Model, loop: str) -> WholeCopies | None:
    """None unless the call would be clearly quicker without them."""
    graph, forward = model.graph, model.forward_loops.get(loop)
    growing = [node for node in _updates(graph, loop) if _GROWS.fullmatch(node.op)]
    sums = {add: filled for add in _updates(graph, loop) if (filled := _filled(graph, add))}
    makers = [maker for filled in sums.values() for maker in filled]
    # A TF1 gradient collects the rows of a gather in a tensor that grows.
    nodes = [*sums, *makers, *growing] if forward else growing
    seconds, unseen_s = _seconds(model, loop, nodes)
    copies_s = seconds.total()
    if copies_s < COSTLY_S / 2 * model.iterations(loop) or not copies_s:
        return None
    work_s = sum(model.costs.seconds) + model.costs.call_overhead_s + unseen_s
    call_s = model.seconds({}, model.cores) + unseen_s
    heaviest = max(makers or nodes, key=seconds.__getitem__)
    share, names = copies_s / work_s, frozenset(node.name for node in nodes)
    if forward and (picked := _picked(graph, forward, heaviest)):
        arrays_s = CHEAP_ITERATION_S * model.iterations(loop)  # what a TensorArray costs instead
        gain = call_s / (call_s * (1 - copies_s / work_s) + arrays_s)
        found = WholeCopies("sliced_gradient", heaviest.op, picked, share, gain, names)
    elif not forward:
        # Each copy waits for the one before, while the other work can overlap with it.
        gain = call_s / max(call_s - copies_s, (work_s - copies_s) / min(2, model.cores))
        found = WholeCopies("growing_tensor", heaviest.op, heaviest.source, share, gain, names)
    else:
        return None
    return found if found.gain >= LIKELY_GAIN else None


def _updates(graph: LoopGraph, loop: str) -> Iterator[Node]:
    """The ops that take a loop variable, and whose result is its next value."""
    for merge in graph.nodes.values():
        if merge.loop == loop and carries(graph, merge):
            steps = (
                graph.nodes[n] for n, _ in merge.inputs if graph.nodes[n].op == "NextIteration"
            )
            for update in (node for step in steps for node in _makers(graph, step)):
                if merge in _makers(graph, update):
                    yield update


def _makers(graph: LoopGraph, user: Node) -> list[Node]:
    """The ops behind its inputs, past those that only hand a tensor on."""

    def inputs(node: Node) -> list[Node]:
        if node is not user and not hands_on(node):
            return []
        taken = node.inputs if node is user or node.op == "Merge" else node.inputs[:1]
        return [graph.nodes[name] for name, _ in taken]

    def hands_on(node: Node) -> bool:
        return bool(_HANDS_ON.fullmatch(node.op)) and not carries(graph, node)

    return [node for node in closure([user], inputs) if node is not user and not hands_on(node)]


def _filled(graph: LoopGraph, add: Node) -> list[Node]:
    """The ops that make a whole tensor of one row's gradient, for this one to add up."""
    makers = _makers(graph, add) if _ADDS.fullmatch(add.op) else []
    makers += [m for inner in makers if _ADDS.fullmatch(inner.op) for m in _makers(graph, inner)]
    filled = [maker for maker in makers if _FILLS_OUT.fullmatch(maker.op)]
    # The gradient of a gather along a later axis is turned round afterwards.
    for turn in (maker for maker in makers if maker.op.endswith("Transpose")):
        if behind := [m for m in _makers(graph, turn) if _FILLS_OUT.fullmatch(m.op)]:
            filled += [turn, *behind]
    return filled


def _seconds(model: Model, loop: str, nodes: list[Node]) -> tuple[Counter[Node], float]:
    """Also gives the part that the model lacks, as its traced iterations copied little."""
    seconds, names = Counter[Node](), {node.name for node in nodes}
    for step, spent in zip(model.unrolled.steps, model.costs.work, strict=True):
        if step.node and step.node.name in names:
            seconds.update({step.node: spent})
    modelled_s = seconds.total()
    for node in nodes:
        if _GROWS.fullmatch(node.op):
            seconds |= Counter({node: sliced_s(model.extent, loop, node)})
    return seconds, seconds.total() - modelled_s


def _picked(graph: LoopGraph, forward: str, gradient: Node) -> Source | None:
    """The line of the forward loop's slice or gather, of which this op makes the gradient."""

    def kinship(pick: Node) -> tuple[bool, bool, bool]:
        named = f"/{pick.path.rpartition('/')[2]}_grad/" in gradient.path
        is_alike = ("Gather" in pick.op) == (gradient.op not in ("StridedSliceGrad", "Pad"))
        return is_alike, pick.source == gradient.source, named

    picks = (n for n in graph.nodes.values() if n.loop == forward and _PICKS.fullmatch(n.op))
    pick = max((pick for pick in picks if pick.source), key=kinship, default=None)
    return pick.source if pick else None
