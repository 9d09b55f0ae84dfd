"""Builds a pipeline that batches tensors, through TensorFlow's input queues or through tf.data."""

import logging
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError, did_you_mean

v1 = tf.compat.v1
PIPELINES = ("batch", "shuffle_batch", "tf_data")
Preprocess = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Batching:
    """How to batch. `batches` describes each field."""

    batch_size: int
    pipeline: str = "batch"
    num_epochs: int | None = 1
    shuffle: bool = False
    seed: int | None = None
    capacity: int = 32
    num_threads: int = 1
    allow_smaller_final_batch: bool = False
    min_after_dequeue: int | None = None

    def __post_init__(self) -> None:
        if self.pipeline not in PIPELINES:
            raise InputError(
                f"pipeline is {self.pipeline!r}; use one of {', '.join(PIPELINES)}."
                + did_you_mean(str(self.pipeline), PIPELINES)
            )
        for name in ("batch_size", "capacity", "num_threads"):
            self._require_whole(name, least=1)
        for name, least in (("num_epochs", 1), ("seed", 0), ("min_after_dequeue", 0)):
            if getattr(self, name) is not None:
                self._require_whole(name, least)
        for name in ("shuffle", "allow_smaller_final_batch"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is {getattr(self, name)!r}; use true or false.")
        if self.min_after_dequeue is None:
            return
        if self.pipeline != "shuffle_batch":
            raise InputError(
                f"min_after_dequeue has no effect on {self.pipeline}. "
                "Leave it out, or use the shuffle_batch pipeline."
            )
        if self.min_after_dequeue >= self.capacity:
            raise InputError(
                f"min_after_dequeue is {self.min_after_dequeue}, so a queue of capacity "
                f"{self.capacity} could never give a sample. Raise capacity above it."
            )

    def _require_whole(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
            raise InputError(f"{name} is {value!r}; use a whole number, {least} or more.")
        object.__setattr__(self, name, int(value))


def build_batches(
    tensors: Sequence[Any], how: Batching, preprocess: Preprocess | None = None
) -> Any:
    """Adds the pipeline to the current graph: a tuple of batch tensors, or a Dataset of them.

    `preprocess` takes one sample's tensors and returns its new ones, on `num_threads` threads.
    """

    @tf.autograph.experimental.do_not_convert
    def prepare(*sample: Any) -> tuple[Any, ...]:
        return tuple(tf.nest.flatten(preprocess(*sample))) if preprocess else sample

    build = _dataset if how.pipeline == "tf_data" else _queues
    with no_deprecation_notices():
        return build(tensors, how, prepare)


def _queues(tensors: Sequence[Any], how: Batching, prepare: Preprocess) -> tuple[Any, ...]:
    sample = v1.train.slice_input_producer(
        list(tensors), how.num_epochs, how.shuffle, how.seed, how.capacity
    )
    shared = {
        "tensors": list(prepare(*sample)),
        "batch_size": how.batch_size,
        "capacity": how.capacity,
        "num_threads": how.num_threads,
        "allow_smaller_final_batch": bool(how.allow_smaller_final_batch),
    }
    if how.pipeline == "batch":
        batch = v1.train.batch(**shared)
    else:
        kept = how.capacity // 2 if how.min_after_dequeue is None else how.min_after_dequeue
        batch = v1.train.shuffle_batch(**shared, min_after_dequeue=kept, seed=how.seed)
    return tuple(tf.nest.flatten(batch))  # given a list of one, TensorFlow returns a bare tensor


def _dataset(tensors: Sequence[Any], how: Batching, prepare: Preprocess) -> tf.data.Dataset:
    dataset = tf.data.Dataset.from_tensor_slices(tuple(tensors))
    if how.shuffle:
        dataset = dataset.shuffle(dataset.cardinality(), seed=how.seed)
    dataset = dataset.repeat(how.num_epochs)
    if how.num_threads == 1:
        dataset = dataset.map(prepare)
    else:
        dataset = dataset.map(prepare, num_parallel_calls=how.num_threads, deterministic=False)
    dataset = dataset.prefetch(how.capacity)
    options = tf.data.Options()
    # A map fused with its batch keeps source order, whatever `deterministic` says.
    options.experimental_optimization.map_and_batch_fusion = False
    drop = not how.allow_smaller_final_batch
    return dataset.batch(how.batch_size, drop_remainder=drop).with_options(options)


@contextmanager
def no_deprecation_notices() -> Iterator[None]:
    """The caller chose queues, and can do nothing about a page of notices against them."""

    def keep(record: logging.LogRecord) -> bool:
        return "deprecated" not in str(record.msg)

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)
