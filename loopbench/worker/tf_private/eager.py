"""The eager runtime: its settings, its resources, and the ops that it runs."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming

with assuming("import the internals of eager execution"):
    from tensorflow.python.eager import context, record
    from tensorflow.python.framework import config, op_callbacks, ops


def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Ops run eagerly while this is open, even in a program that builds graphs."""
    return context.eager_mode()


@contextlib.contextmanager
def off_the_tape() -> Iterator[None]:
    """Ops run here are not seen by the program's GradientTapes."""
    with record.stop_recording():
        yield


def is_eager_off() -> bool:
    """Whether the program has turned eager execution off for all its threads."""
    return context.default_execution_mode == context.GRAPH_MODE


def shapes_of(tensors: Iterable[Any]) -> tuple[Any, ...]:
    """Far quicker than `shape`, which builds an object for each."""
    return tuple(x._shape_tuple() for x in tensors if isinstance(x, ops.EagerTensor))


_OPAQUE = (tf.resource.as_datatype_enum, tf.variant.as_datatype_enum)


def array_behind(value: Any) -> np.ndarray | None:
    """A tensor's own memory, without the copy that `numpy()` makes. None for a handle."""
    if isinstance(value, ops.EagerTensor):
        return None if value._datatype_enum() in _OPAQUE else np.asarray(value._numpy_internal())
    is_plain = isinstance(value, np.ndarray | np.generic) and not value.dtype.names
    return np.asarray(value) if is_plain else None


def has_op_determinism() -> bool:
    with assuming("see whether op determinism is on"):
        return config.is_op_determinism_enabled()


def eager_seed() -> int | None:
    with assuming("read the global seed"):
        return context.global_seed()


class ResourceFacts(NamedTuple):
    name: str  # with its container
    kind: str  # its class in TensorFlow's runtime
    dtype: tf.DType | None  # of a variable
    fixed_shape: bool

    @property
    def is_iterator(self) -> bool:
        return "Iterator" in self.kind


def resource_behind(handle: tf.Tensor) -> ResourceFacts:
    with assuming("read the name of a resource"):
        found: Any = re.search(
            r'name="(.*)", device=.*container="(.*)", type="(?:[^"]*::)?(.*?)"'
            r"(?:.*DType enum: (\d+), Shape: (\S+))?",
            repr(handle),
        )
        dtype = tf.as_dtype(int(found[4])) if found[3] == "Var" else None
        fixed = not {"?", "<"} & set(found[5] or "")
        return ResourceFacts(f"{found[2]}/{found[1]}", found[3], dtype, fixed)


@contextlib.contextmanager
def watching_eager_ops(watch: Callable[[str, list[Any], list[Any]], None]) -> Iterator[None]:
    """While open, `watch` gets the type, inputs and attributes of each eager op or call."""

    def callback(
        op: Any, inputs: Any, attributes: Any, _: Any, op_name: Any = None, graph: Any = None
    ) -> None:
        if graph is None:
            watch(tf.compat.as_str(op), list(inputs), list(attributes or ()))

    with assuming("watch eager ops"):
        op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)
