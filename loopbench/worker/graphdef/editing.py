"""The kit that every edit of a GraphDef uses: adds nodes, changes them, and counts iterations."""

import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.worker.graphdef.library import GraphBody
from loopbench.worker.graphdef.nodes import control_inputs, frame_name, node_name
from loopbench.worker.tf_private.graphs import op_definition

_IN_THE_CALLING_THREAD = -1  # the program may be using every thread of the pool


class NodeBuilder:
    """Adds nodes to a graph or to a function, which name an op's outputs in different ways."""

    def __init__(self, body: GraphBody, prefix: str = "loopbench") -> None:
        """`prefix` starts the name of each node that is not given one."""
        self._body, self._prefix = body, prefix

    def node(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> Any:
        node_defs = self._body.node_defs
        name = name or f"{self._prefix}_{op}_{len(node_defs)}"
        node = self._body.by_name[name] = node_defs.add(name=name, op=op, input=inputs)
        set_attributes(node, **attributes)
        return node

    def output(self, node: Any, port: int = 0) -> str:
        """What another node lists among its inputs to take this output."""
        if self._body.function:
            return f"{node.name}:{op_definition(node.op).output_arg[port].name}:0"
        return f"{node.name}:{port}" if port else node.name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node, and gives its first output."""
        return self.output(self.node(op, *inputs, **attributes))

    def constant(self, value: Any, dtype: tf.DType, *controls: str, name: str = "") -> str:
        node = self.node("Const", *controls, name=name, dtype=dtype)
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
        return self.output(node)

    def enter(self, like: Any, tensor: str, dtype: tf.DType, invariant: bool) -> str:
        """Brings a tensor into the loop that the Enter op `like` leads to."""
        return self.add(
            "Enter",
            tensor,
            T=dtype,
            frame_name=frame_name(like),
            is_constant=invariant,
            parallel_iterations=like.attr["parallel_iterations"].i,
        )

    def iteration_counter(
        self, enter: Any, loop_cond: Any, zero: str, *controls: str
    ) -> "IterationCounter":
        """Adds a loop variable that counts the iterations of a loop of Enter and Switch ops.

        `enter` is any Enter op of that loop, and `zero` an int32 outside it. The count does not
        pass to the next iteration before the `controls` have run.
        """
        entered = self.enter(enter, zero, tf.int32, invariant=False)
        merge = self.node("Merge", entered, N=2, T=tf.int32)
        number = self.output(merge)
        switch = self.node("Switch", number, self.output(loop_cond), *controls, T=tf.int32)
        step = self.constant(1, tf.int32, after(number))
        following = self.add("AddV2", self.output(switch, 1), step, T=tf.int32)
        merge.input.append(self.add("NextIteration", following, T=tf.int32))
        return IterationCounter(number, self.output(switch, 0))


class IterationCounter(NamedTuple):
    number: str  # of the iteration, from 0
    final: str  # has a value only when the condition fails, and so is what an Exit op takes


def after(tensor: str) -> str:
    """The control input that waits for the node behind a tensor."""
    return f"^{node_name(tensor)}"


def become(
    node: Any, op: str, inputs: Iterable[str], kept: Collection[str] = (), **attributes: Any
) -> None:
    """Turns a node into another op. It keeps its name, its control inputs, and the attributes in
    `kept`."""
    node.op = op
    node.input[:] = [*inputs, *control_inputs(node)]
    for key in set(node.attr) - set(kept):
        del node.attr[key]
    set_attributes(node, **attributes)


def make_placeholder(argument: Any) -> None:
    """Turns an executed graph's `_Arg` into a node that can be imported."""
    become(argument, "Placeholder", [], dtype=tf.as_dtype(argument.attr["T"].type))


def set_attributes(node: Any, **attributes: Any) -> None:
    for key, value in attributes.items():
        attribute = node.attr[key]
        match value:
            case bool():
                attribute.b = value
            case int():
                attribute.i = value
            case str():
                attribute.s = value.encode()
            case tf.DType():
                attribute.type = value.as_datatype_enum
            case tf.TensorShape():
                attribute.shape.CopyFrom(value.as_proto())
            case []:
                attribute.list.SetInParent()
            case [tf.DType(), *_]:
                attribute.list.type.extend(dtype.as_datatype_enum for dtype in value)
            case _:
                attribute.list.shape.extend(shape.as_proto() for shape in value)


class SharedVariable(NamedTuple):
    """A variable of loopbench's own. TensorFlow finds it by its name, so an op at any depth of a
    graph can use it, and no function needs another argument."""

    name: str
    start: np.ndarray

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.start.dtype)

    @property
    def _attributes(self) -> dict[str, Any]:
        shape = tf.TensorShape(self.start.shape)
        return {"shared_name": self.name, "dtype": self.dtype, "shape": shape}

    def handle(self, builder: NodeBuilder, *controls: str) -> str:
        return builder.add("VarHandleOp", *controls, **self._attributes)

    def create(self, session: Any = None) -> Callable[[], np.ndarray]:
        """Creates it in a Session, or else eagerly. Gives a reader that works during a call."""
        if session is None:
            handle = tf.raw_ops.VarHandleOp(**self._attributes)
            tf.raw_ops.AssignVariableOp(resource=handle, value=self.start)
            return lambda: tf.raw_ops.ReadVariableOp(resource=handle, dtype=self.dtype).numpy()
        with session.graph.as_default():
            handle = tf.raw_ops.VarHandleOp(**self._attributes)
            fed = tf.compat.v1.placeholder(self.dtype)
            assign = tf.raw_ops.AssignVariableOp(resource=handle, value=fed)
            value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=self.dtype)
        session.run(assign, {fed: self.start})
        options = tf.compat.v1.RunOptions(inter_op_thread_pool=_IN_THE_CALLING_THREAD)
        return functools.partial(session.run, value, options=options)
