"""Rewrites a copy of a pipeline so that it delivers its source in order."""

from typing import Any

import tensorflow as tf

from loopbench.worker.pipelines import nodes
from loopbench.worker.program.node_defs import control_inputs, data_inputs

_DATASET_ATTRS = ("output_types", "output_shapes")
_QUEUE_ATTRS = ("component_types", "shapes", "capacity", "container", "shared_name")


def make_sequential(graph_def: Any, roots: list[str], keep_remainder: bool) -> None:
    """Takes the shuffling and the races out of `graph_def`, in place."""
    if keep_remainder:
        for scope, node in nodes.last_batch_ops(graph_def, roots):
            if node.op.startswith("Queue"):
                node.op = node.op.replace("Many", "UpTo")
            elif nodes.drops_remainder(scope, node):
                _set_last_input(scope, node, False, tf.bool)
        _forget_shapes(graph_def)
    for scope, node in nodes.reachable(graph_def, None):
        _straighten(scope, node)


def _straighten(scope: nodes.Scope, node: Any) -> None:
    inputs = data_inputs(node)
    if node.op == "RandomShuffle":
        _become(node, "Identity", inputs, ("T",))
    elif node.op.startswith("RandomShuffleQueue"):
        _become(node, node.op.replace("RandomShuffle", "FIFO"), inputs, _QUEUE_ATTRS)
    elif node.op.startswith("ShuffleAndRepeatDataset"):
        _become(node, "RepeatDataset", [inputs[0], inputs[4]], _DATASET_ATTRS)
    elif node.op.startswith(("ShuffleDataset", "GlobalShuffleDataset", "SnapshotDataset")):
        nothing = scope.add_constant(node, 0, tf.int64)
        _become(node, "SkipDataset", [inputs[0], nothing], _DATASET_ATTRS)
    elif node.op.startswith("CacheDataset"):
        # The copy must neither read the program's cache nor fill it in another order.
        in_memory = scope.add_constant(node, "", tf.string)
        _become(node, "CacheDataset", [inputs[0], in_memory], _DATASET_ATTRS)
    elif node.op.startswith("ParallelMapDataset"):
        _set_last_input(scope, node, 1, tf.int64 if node.op.endswith("V2") else tf.int32)
    if "deterministic" in node.attr and node.attr["deterministic"].HasField("s"):
        node.attr["deterministic"].s = b"true"
    if "sloppy" in node.attr:
        node.attr["sloppy"].b = False


def _become(node: Any, op: str, inputs: list[str], attrs: tuple[str, ...]) -> None:
    node.op = op
    node.input[:] = inputs + control_inputs(node)
    for name in set(node.attr) - set(attrs):
        del node.attr[name]


def _set_last_input(scope: nodes.Scope, node: Any, value: Any, dtype: tf.DType) -> None:
    node.input[len(data_inputs(node)) - 1] = scope.add_constant(node, value, dtype)


def _forget_shapes(graph_def: Any) -> None:
    """Recorded shapes promise full batches, and TensorFlow would refuse the short one."""
    for function in graph_def.library.function:
        function.attr.pop("_input_shapes", None)
        for argument in function.arg_attr.values():
            argument.attr.pop("_output_shapes", None)
    for _, node in nodes.reachable(graph_def, None):
        node.attr.pop("_output_shapes", None)
        if "output_shapes" in node.attr:
            for shape in node.attr["output_shapes"].list.shape:
                if shape.dim:
                    shape.dim[0].size = -1
