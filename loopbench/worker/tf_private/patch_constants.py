"""Lets another tensor take the place of a constant that is being added to a graph."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("see a graph's constants being made"):
    from tensorflow.python.framework import ops


@contextlib.contextmanager
def replacing_constants(stand_in: Callable[..., tf.Tensor | None]) -> Iterator[None]:
    """While open, `stand_in(value, dtype, shape, name)` may give a tensor in place of a Const."""
    with assuming("see a graph's constants being made"):
        original = ops._create_graph_constant

    def create(value: Any, dtype: Any, shape: Any, name: Any, *rest: Any, **named: Any) -> Any:
        found = stand_in(value, dtype, shape, name)
        return original(value, dtype, shape, name, *rest, **named) if found is None else found

    with patched(ops, "_create_graph_constant", create):
        yield
