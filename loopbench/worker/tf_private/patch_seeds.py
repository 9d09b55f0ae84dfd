"""Sees each random op and generator that the program leaves without a seed, or gives it one."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.protocol.free_runs import Generator
from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("seed TensorFlow's random ops"):
    from tensorflow.python.eager import context
    from tensorflow.python.framework import random_seed
    from tensorflow.python.ops import stateful_random_ops
    from tensorflow.python.util import tf_stack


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


@contextlib.contextmanager
def watching_seeds(
    on_draw: Callable[[Generator, bool], None], on_seed: Callable[[Generator, Any], None]
) -> Iterator[None]:
    """`on_draw` is told of each op that has no seed, and whether it is in a TF1 graph."""
    with assuming("see TensorFlow's seeds"):
        seeds_of, set_seed = random_seed.get_seed, context.set_global_seed
        entropy = stateful_random_ops.non_deterministic_ints

    def get_seed(op_seed: Any) -> tuple[Any, Any]:
        if (found := seeds_of(op_seed))[0] is None:
            on_draw("tensorflow", not tf.compat.v1.executing_eagerly_outside_functions())
        return found

    def set_global_seed(seed: Any) -> None:
        on_seed("tensorflow", seed)
        set_seed(seed)

    def some_state(*args: Any, **kwargs: Any) -> tf.Tensor:
        on_draw("tensorflow_own", False)
        return entropy(*args, **kwargs)

    with (
        patched(random_seed, "get_seed", get_seed),
        patched(context, "set_global_seed", set_global_seed),
        patched(stateful_random_ops, "non_deterministic_ints", some_state),
    ):
        yield


def stack_as_written() -> list[tuple[str, int]]:
    """The stack, with the user's lines in place of those that AutoGraph made of them."""
    with assuming("read the stack through AutoGraph"):
        return [(frame.filename, frame.lineno) for frame in tf_stack.extract_stack()]
