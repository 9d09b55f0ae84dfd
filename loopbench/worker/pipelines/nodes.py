"""Finds the nodes of a pipeline's GraphDef that make its batches."""

from collections.abc import Callable, Iterable
from typing import Any

from loopbench.protocol.loop_graph import Source
from loopbench.worker.graphdef.library import GraphBody, PlacedNode, functions_by_name
from loopbench.worker.graphdef.nodes import (
    data_inputs,
    node_name,
)

# The ops that make batches, each with the place of the batch size among its inputs.
BATCH_SIZE_INPUT = {
    "QueueDequeueMany": 1,
    "QueueDequeueManyV2": 1,
    "QueueDequeueUpTo": 1,
    "QueueDequeueUpToV2": 1,
    "BatchDataset": 1,
    "BatchDatasetV2": 1,
    "ParallelBatchDataset": 1,
    "PaddedBatchDataset": 1,
    "PaddedBatchDatasetV2": 1,
    "MapAndBatchDataset": -3,
}
# Past these, an earlier batch is no longer what arrives.
_REGROUPING = ("Unbatch", "FlatMap", "Interleave", "TensorSlice")


Lines = Callable[[PlacedNode], Source | None]  # gives the user's line behind a node


def last_batch_ops(graph_def: Any, roots: Iterable[str]) -> list[PlacedNode]:
    """The batching ops nearest to the outputs. An earlier one shapes samples, not batches."""
    functions = functions_by_name(graph_def)
    fillers: dict[str, list[str]] = {}
    for node in graph_def.node:
        if node.op in ("QueueEnqueue", "QueueEnqueueV2", "MakeIterator"):
            holder = node.input[1 if node.op == "MakeIterator" else 0]
            fillers.setdefault(node_name(holder), []).append(node.name)
    top = GraphBody(graph_def)
    stack = [(top, root) for root in roots]
    seen, found = set(), []
    while stack:
        body, reference = stack.pop()
        node = body.by_name.get(node_name(reference))
        if node is None or (body, node.name) in seen:
            continue
        seen.add((body, node.name))
        if node.op in BATCH_SIZE_INPUT:
            found.append(PlacedNode(body, node))
        elif node.op == "OneShotIterator":
            factory = functions[node.attr["dataset_factory"].func.name]
            inner = GraphBody(graph_def, factory)
            stack += [(inner, result) for result in factory.ret.values()]
        elif not any(word in node.op for word in _REGROUPING):
            filling = fillers.get(node.name, []) if body is top else []
            stack += [(body, name) for name in data_inputs(node) + filling]
    return found


def drops_remainder(body: GraphBody, node: Any) -> bool:
    """Whether a batching op may discard a last batch that is not full."""
    if node.op.startswith("Queue"):
        return "Many" in node.op
    if node.op in ("BatchDataset", "PaddedBatchDataset"):
        return False
    return body.constant_input(node, -1) is not False
