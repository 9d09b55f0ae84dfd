"""Variables of loopbench's own. TensorFlow finds one by its name, so an op at any depth of a graph
can use it, and no function needs another argument."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.worker.graphdef.adding import Adder

_IN_THE_CALLING_THREAD = -1  # the program may be using every thread of the pool


class Cell(NamedTuple):
    name: str
    start: np.ndarray

    @property
    def dtype(self) -> tf.DType:
        return tf.as_dtype(self.start.dtype)

    @property
    def _attributes(self) -> dict[str, Any]:
        shape = tf.TensorShape(self.start.shape)
        return {"shared_name": self.name, "dtype": self.dtype, "shape": shape}

    def handle(self, adder: Adder, *controls: str) -> str:
        return adder.add("VarHandleOp", *controls, **self._attributes)

    def create(self, session: Any = None) -> Callable[[], np.ndarray]:
        """In a Session, or else for eager calls. Gives a way to read it, also during a call."""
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
