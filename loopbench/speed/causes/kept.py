"""The tensors that a loop keeps from every iteration, for its gradient to use."""

import re
from collections import Counter

from loopbench.graph.body import carries
from loopbench.protocol.evidence import GraphRun, Survey, Trace
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.speed.explanation import KeptForGradient
from loopbench.speed.predict.prediction import Model
from loopbench.thresholds import NOTICEABLE_BYTES

_SHARES_MEMORY = re.compile(r"Identity|Switch|NextIteration|Reshape|ExpandDims|Squeeze|EnsureShape")
_EXISTS_ALREADY = re.compile(r"Enter|Const|ReadVariableOp|TensorListGetItem|TensorArrayRead(V3)?")


def kept_for_gradient(survey: Survey, model: Model) -> KeptForGradient | None:
    assert isinstance(survey.execution, GraphRun)
    trace = next(trace for trace in survey.execution.traces if isinstance(trace, Trace))
    graph, forward = model.graph, set(model.forward_loops.values())
    tensors: dict[tuple[Node, int], float] = {}
    for name, each in trace.pushed.items():
        push = graph.nodes[name]
        if push.loop and forward.intersection(graph.nesting(push.loop)):
            maker, port = _origin(graph, *push.inputs[1])
            if not _EXISTS_ALREADY.fullmatch(maker.op):
                tensors[maker, port] = each * model.iterations(push.loop)
    by_line = Counter[Source | None]()
    for (maker, _), size in tensors.items():
        by_line.update({maker.source: round(size)})
    if by_line.total() < NOTICEABLE_BYTES:
        return None
    source, most = by_line.most_common(1)[0]
    return KeptForGradient(by_line.total(), source, most)


def _origin(graph: LoopGraph, name: str, port: int) -> tuple[Node, int]:
    """The op whose memory a tensor is. A loop variable is that of the iteration before."""
    seen = set()
    while name not in seen:
        seen.add(name)
        node = graph.nodes[name]
        if carries(graph, node):
            name, port = next(i for i in node.inputs if graph.nodes[i[0]].op == "NextIteration")
        elif _SHARES_MEMORY.fullmatch(node.op):
            name, port = node.inputs[0]
        else:
            return node, port
    # The body hands it on unchanged, so it came from outside.
    merge = next(graph.nodes[n] for n in seen if carries(graph, graph.nodes[n]))
    return next((graph.nodes[n], at) for n, at in merge.inputs if n not in seen)
