"""Keeps large constants out of the graph, which TensorFlow copies many times before a call.

While a program is built or read from a recording, such a constant is a captured tensor or a file.
Its copies then share one tensor.
"""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.editing import NodeBuilder, SharedVariable, become, set_attributes
from loopbench.worker.graphdef.library import GraphBody, all_nodes, name_of
from loopbench.worker.graphdef.nodes import HELD
from loopbench.worker.graphdef.origins import Origins
from loopbench.worker.tf_private.patch_constants import replacing_constants

LEAST_BYTES = 16 << 20
_FILE = "memory_region_name"


@contextlib.contextmanager
def set_aside(scratch: Path) -> Iterator[None]:
    """While open, no large array becomes a Const op."""
    numbers = itertools.count()

    def stand_in(value: Any, dtype: Any, shape: Any, name: str | None) -> tf.Tensor | None:
        if not isinstance(value, np.ndarray) or value.nbytes < LEAST_BYTES or shape is not None:
            return None
        kind = tf.as_dtype(dtype).base_dtype.as_numpy_dtype if dtype else value.dtype
        if value.dtype.kind not in "biufc" or not np.can_cast(value.dtype, kind, "same_kind"):
            return None
        array, building = value.astype(kind, copy=False), tf.compat.v1.get_default_graph()
        with tf.init_scope():
            if not tf.executing_eagerly():
                scratch.mkdir(exist_ok=True)
                array.tofile(file := scratch / f"constant{next(numbers)}")
                described = {"dtype": tf.as_dtype(kind), "shape": array.shape, _FILE: str(file)}
                return tf.raw_ops.ImmutableConst(**described, name=name)
            tensor = tf.constant(array)
        return building.capture(tensor)

    with replacing_constants(stand_in):
        yield


def point_to(node: Any, file: Path) -> None:
    """Makes a Const op, whose value has no content yet, stand for the content of a file."""
    shape = tf.TensorShape(node.attr.pop("value").tensor.tensor_shape)
    node.op = "ImmutableConst"
    set_attributes(node, shape=shape, **{_FILE: str(file)})


def content_of(node: Any) -> np.ndarray | None:
    """The array that the node stands for, if it is kept in a file."""
    if node.op != "ImmutableConst" or not (file := Path(node.attr[_FILE].s.decode())).is_file():
        return None
    dtype, shape = tf.as_dtype(node.attr["dtype"].type), tf.TensorShape(node.attr["shape"].shape)
    return np.memmap(file, dtype.as_numpy_dtype, "r", shape=tuple(shape))


def make_constant(node: Any) -> Any:
    """The reverse of `point_to`. Gives the TensorProto, which has no content yet."""
    node.op, value = "Const", node.attr["value"].tensor
    value.dtype = node.attr["dtype"].type
    value.tensor_shape.CopyFrom(node.attr.pop("shape").shape)
    del node.attr[_FILE]
    return value


def hold_in_variables(graph: Any, origins: Origins, top: str = "") -> list[SharedVariable]:
    """Makes the graph read its large constants from variables, which the caller must create.

    An op that reads the file itself maps it again each time it runs, and that would be timed.
    """
    found = [(f, n, array) for f, n in all_nodes(graph) if (array := content_of(n)) is not None]
    opaque = Catalogue(graph, origins, top).opaque if found else set()
    cells: list[SharedVariable] = []
    for function, node, array in found:
        if name_of(function) in opaque:
            make_constant(node).tensor_content = array.tobytes()
            continue
        cells.append(cell := SharedVariable(f"{HELD}_{len(cells)}", array))
        builder = NodeBuilder(GraphBody(graph, function), HELD)
        handle = cell.handle(builder, *node.input)
        value = builder.add("ReadVariableOp", handle, dtype=cell.dtype)
        del node.input[:]
        become(node, "Identity", [value], T=cell.dtype)
    return cells
