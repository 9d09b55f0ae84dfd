"""Finds its way about a pipeline's GraphDef: what feeds a node, and which nodes make batches."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.protocol.loop_graph import Source
from loopbench.worker.graphdef.nodes import (
    data_inputs,
    endpoint,
    function_attributes,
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


class Scope:
    """The nodes of the graph itself, or of one function."""

    def __init__(self, graph_def: Any, function: Any = None) -> None:
        self.graph_def, self.function = graph_def, function
        self._nodes = function.node_def if function else graph_def.node
        self.by_name = {node.name: node for node in self._nodes}

    def inputs(self, node: Any) -> list[Any]:
        """The nodes that give a node its data. A function's arguments are no nodes."""
        names = map(node_name, data_inputs(node))
        return [self.by_name[name] for name in names if name in self.by_name]

    def within(self, nodes: Iterable[Any]) -> Iterator["Site"]:
        """The nodes, then those of every function that they call, always in the same order."""
        functions = {one.signature.name: one for one in self.graph_def.library.function}
        sites = [Site(self, node) for node in nodes]
        for site in sites:  # grows as it goes
            node = site.node
            for name in (node.op, *(function.name for _, function in function_attributes(node))):
                if name in functions:
                    inner = Scope(self.graph_def, functions.pop(name))
                    sites += [Site(inner, each) for each in inner.by_name.values()]
            yield site

    def feeding(self, node: Any) -> Iterator["Site"]:
        """The node and all that its output depends on here, with their functions."""
        names = closure([node.name], lambda name: [n.name for n in self.inputs(self.by_name[name])])
        return self.within(self.by_name[name] for name in names)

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
        return f"{node.name}:output:0" if self.function else node.name


class Site(NamedTuple):
    scope: Scope
    node: Any


Lines = Callable[[Site], Source | None]  # gives the user's line behind a node


def node_name(reference: str) -> str:
    return endpoint(reference)[0]


def reachable(graph_def: Any, names: Collection[str] | None) -> Iterator[Site]:
    """The named nodes (None: all), and the nodes of every function that they call."""
    return Scope(graph_def).within(n for n in graph_def.node if names is None or n.name in names)


def last_batch_ops(graph_def: Any, roots: Iterable[str]) -> list[Site]:
    """The batching ops nearest to the outputs. An earlier one shapes samples, not batches."""
    functions = {function.signature.name: function for function in graph_def.library.function}
    fillers: dict[str, list[str]] = {}
    for node in graph_def.node:
        if node.op in ("QueueEnqueue", "QueueEnqueueV2", "MakeIterator"):
            holder = node.input[1 if node.op == "MakeIterator" else 0]
            fillers.setdefault(node_name(holder), []).append(node.name)
    top = Scope(graph_def)
    stack = [(top, root) for root in roots]
    seen, found = set(), []
    while stack:
        scope, reference = stack.pop()
        node = scope.by_name.get(node_name(reference))
        if node is None or (scope, node.name) in seen:
            continue
        seen.add((scope, node.name))
        if node.op in BATCH_SIZE_INPUT:
            found.append(Site(scope, node))
        elif node.op == "OneShotIterator":
            factory = functions[node.attr["dataset_factory"].func.name]
            inner = Scope(graph_def, factory)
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
