"""Gives a seed to each random op and generator that the program leaves without one."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("seed TensorFlow's random ops"):
    from tensorflow.python.framework import random_seed
    from tensorflow.python.ops import stateful_random_ops


@contextlib.contextmanager
def seeding(seed: int) -> Iterator[None]:
    """A global seed would not do: it makes each eager random op slow, and an op's numbers would
    then depend on how many other ops the graph has."""
    with assuming("seed TensorFlow's random ops"):
        original = random_seed.get_seed
    numbers, first = itertools.count(2), seed % (1 << 30) + 1

    def get_seed(op_seed: Any) -> tuple[Any, Any]:
        if (found := original(op_seed))[0] is not None:
            return found
        # Eager ops of one kind share a kernel, which keeps its stream. Each dataset has its own.
        of_dataset = ".data." in sys._getframe(1).f_globals.get("__name__", "")
        return first, 1 if tf.executing_eagerly() and not of_dataset else next(numbers)

    def some_state(shape: Any, dtype: Any = tf.int64) -> tf.Tensor:
        return tf.fill(shape, tf.constant(first + next(numbers), dtype))

    with (
        patched(random_seed, "get_seed", get_seed),
        patched(stateful_random_ops, "non_deterministic_ints", some_state),
    ):
        yield
