"""Adds nodes to a GraphDef or a FunctionDef, which name an op's outputs in different ways."""

from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.worker.tf_private.graphs import op_definition


class Adder:
    def __init__(self, nodes: Any, in_function: bool, prefix: str) -> None:
        self._nodes, self._in_function, self._prefix = nodes, in_function, prefix

    def node(self, op: str, *inputs: str, **attributes: Any) -> Any:
        node = self._nodes.add(name=f"{self._prefix}_{op}_{len(self._nodes)}", op=op, input=inputs)
        for key, value in attributes.items():
            set_attribute(node.attr[key], value)
        return node

    def output(self, node: Any, port: int = 0) -> str:
        if self._in_function:
            return f"{node.name}:{op_definition(node.op).output_arg[port].name}:0"
        return f"{node.name}:{port}"

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Gives the new node's first output."""
        return self.output(self.node(op, *inputs, **attributes))

    def constant(self, value: np.ndarray, *controls: str) -> str:
        return self.add("Const", *controls, dtype=tf.as_dtype(value.dtype), value=value)


def set_attribute(attribute: Any, value: Any) -> None:
    match value:
        case bool():
            attribute.b = value
        case int():
            attribute.i = value
        case str():
            attribute.s = value.encode()
        case np.ndarray():
            attribute.tensor.CopyFrom(tf.make_tensor_proto(value))
        case tf.DType():
            attribute.type = value.as_datatype_enum
        case tf.TensorShape():
            attribute.shape.CopyFrom(value.as_proto())
        case [tf.DType(), *_]:
            attribute.list.type.extend(dtype.as_datatype_enum for dtype in value)
        case _:
            attribute.list.shape.extend(shape.as_proto() for shape in value)
