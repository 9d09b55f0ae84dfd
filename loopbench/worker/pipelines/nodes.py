"""Reads a pipeline's GraphDef: how it batches, and what could vary between drains."""

from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.graph.effects import listed_effect
from loopbench.protocol.evidence import Traits
from loopbench.worker.program.node_defs import (
    data_inputs,
    endpoint,
    function_attributes,
    keeps_order,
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
_SELECTING = ("TakeDataset", "TakeWhileDataset", "SkipDataset", "ShardDataset")


class Scope:
    """The nodes of the graph itself, or of one function."""

    def __init__(self, nodes: Any, in_function: bool) -> None:
        self._nodes = nodes
        self._in_function = in_function
        self.by_name = {node.name: node for node in nodes}

    def constant(self, node: Any, index: int) -> Any:
        """The value of a node's input; None unless it is a scalar constant."""
        source = self.by_name.get(node_name(data_inputs(node)[index]))
        if source is None or source.op != "Const":
            return None
        value = tf.make_ndarray(source.attr["value"].tensor)
        return value.item() if value.ndim == 0 else None

    def add_constant(self, user: Any, value: Any, dtype: tf.DType) -> str:
        """Adds a constant, and returns the name by which `user` can take it as an input."""
        node = self._nodes.add(name=f"{user.name}/loopbench_{len(self._nodes)}", op="Const")
        node.attr["dtype"].type = dtype.as_datatype_enum
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
        self.by_name[node.name] = node
        return f"{node.name}:output:0" if self._in_function else node.name


def node_name(reference: str) -> str:
    return endpoint(reference)[0]


def reachable(graph_def: Any, names: set[str] | None) -> Iterator[tuple[Scope, Any]]:
    """The named nodes (None: all), and the nodes of every function that they call."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    top = Scope(graph_def.node, in_function=False)
    stack = [(top, node) for node in graph_def.node if names is None or node.name in names]
    while stack:
        scope, node = stack.pop()
        for name in (node.op, *(function.name for _, function in function_attributes(node))):
            if name in functions:
                inner = Scope(functions.pop(name).node_def, in_function=True)
                stack += [(inner, each) for each in inner.by_name.values()]
        yield scope, node


def last_batch_ops(graph_def: Any, roots: Iterable[str]) -> list[tuple[Scope, Any]]:
    """The batching ops nearest to the outputs. An earlier one shapes samples, not batches."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    fillers: dict[str, list[str]] = {}
    for node in graph_def.node:
        if node.op in ("QueueEnqueue", "QueueEnqueueV2", "MakeIterator"):
            holder = node.input[1 if node.op == "MakeIterator" else 0]
            fillers.setdefault(node_name(holder), []).append(node.name)
    top = Scope(graph_def.node, in_function=False)
    stack = [(top, root) for root in roots]
    seen, found = set(), []
    while stack:
        scope, reference = stack.pop()
        node = scope.by_name.get(node_name(reference))
        if node is None or (scope, node.name) in seen:
            continue
        seen.add((scope, node.name))
        if node.op in BATCH_SIZE_INPUT:
            found.append((scope, node))
        elif node.op == "OneShotIterator":
            factory = functions[node.attr["dataset_factory"].func.name]
            inner = Scope(factory.node_def, in_function=True)
            stack += [(inner, result) for result in factory.ret.values()]
        elif not any(word in node.op for word in _REGROUPING):
            filling = fillers.get(node.name, []) if scope is top else []
            stack += [(scope, name) for name in data_inputs(node) + filling]
    return found


def drops_remainder(scope: Scope, node: Any) -> bool:
    """Whether a batching op may discard a last batch that is not full."""
    if node.op.startswith("Queue"):
        return "Many" in node.op
    if node.op in ("BatchDataset", "PaddedBatchDataset"):
        return False
    return scope.constant(node, -1) is not False


def read_traits(graph_def: Any, roots: list[str], names: set[str] | None) -> Traits:
    batching = last_batch_ops(graph_def, roots)
    sizes = {scope.constant(node, BATCH_SIZE_INPUT[node.op]) for scope, node in batching}
    traits = Traits(
        batched=bool(batching),
        batch_size=sizes.pop() if len(sizes) == 1 else None,
        drops_remainder=any(drops_remainder(*each) for each in batching),
    )
    held_back, parallel = [], []
    sloppy_by_default = False
    for scope, node in reachable(graph_def, names):
        if "Shuffle" in node.op:
            traits.shuffles = True
        elif effect := listed_effect(node.op):
            traits.random |= effect.does == "draw" or effect.state == "random stream"
        traits.selects |= node.op in _SELECTING
        if "min_after_dequeue" in node.attr:
            held_back.append(node.attr["min_after_dequeue"].i)
        sloppy_by_default |= node.op == "OptionsDataset" and keeps_order(node) is False
        one_call = node.op.startswith("ParallelMap") and scope.constant(node, -1) == 1
        if ("deterministic" in node.attr or "sloppy" in node.attr) and not one_call:
            parallel.append(node)
    traits.least_held_back = min(held_back, default=None)
    kept = set(map(keeps_order, parallel))
    if False in kept or (None in kept and sloppy_by_default):
        traits.races.append("a parallel tf.data step is not deterministic")
    elif parallel and traits.random:
        traits.races.append("parallel tf.data calls may share a random generator")
    return traits
