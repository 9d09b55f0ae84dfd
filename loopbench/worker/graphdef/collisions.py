"""How many of an op's indices can name one place, whatever the program is called with."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from loopbench.worker.graphdef.origins import LiveOrigins
from loopbench.worker.tf_private.graphs import op_definition

_INDICES = ("indices", "arr", "input", "box_ind")  # what the ops call that input


def colliding(op: str, inputs: Sequence[Any], attribute: Callable[[str], Any]) -> int | None:
    """Takes an op's input tensors, eager or symbolic. None if they do not show it."""
    if op == "SparseMatrixMatMul":  # otherwise each thread has rows of its own
        return None if attribute("transpose_a") or attribute("adjoint_a") else 1
    arguments = op_definition(op).input_arg
    if any(argument.number_attr for argument in arguments):
        return None
    indices = next(x for x, a in zip(inputs, arguments, strict=True) if a.name in _INDICES)
    if op == "DenseBincount" and (attribute("binary_output") or indices.shape.rank == 2):
        return 1
    return 1 if _are_distinct(indices) else indices.shape.num_elements()


def _are_distinct(indices: Any) -> bool:
    while tf.is_symbolic_tensor(indices) and indices.op.type == "Identity":
        indices = indices.op.inputs[0]
    is_first_output = tf.is_symbolic_tensor(indices) and indices.value_index == 0
    return is_first_output and indices.op.type in ("Unique", "Range")


class Collisions:
    """Asks TensorFlow's shape inference, since a GraphDef holds few shapes."""

    def __init__(self, definition: Any) -> None:
        self._definition = definition

    @functools.cached_property
    def _imported(self) -> LiveOrigins:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self._definition, name="")
        return LiveOrigins(graph, "")

    def of(self, function: Any, node: str) -> int | None:
        """`function` is the FunctionDef that holds the node, or None for a Session's own graph."""
        with contextlib.suppress(ValueError, tf.errors.OpError):  # it cannot be imported
            if op := self._imported.op(function, node):
                return colliding(op.type, op.inputs, op.get_attr)
        return None
