"""Intercepts each call of tf.while_loop, whether it builds a loop or runs one eagerly."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("find where loops are built"):
    from tensorflow.python.ops import while_loop


@contextlib.contextmanager
def intercepting_loops(on_loop: Callable[[Callable[[], Any], bool], Any]) -> Iterator[None]:
    """While open, `on_loop` runs in place of each call. It gets a way to make that call, and is
    told whether the loop runs eagerly."""
    with assuming("see loops being built"):
        original = while_loop.while_loop

    @functools.wraps(original)
    def loop(*args: Any, **kwargs: Any) -> Any:
        return on_loop(lambda: original(*args, **kwargs), tf.executing_eagerly())

    with patched(while_loop, "while_loop", loop), patched(tf.compat.v1, "while_loop", loop):
        yield
