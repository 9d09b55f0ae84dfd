"""An input pipeline whose samples take uneven time to prepare, as decoded images do."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.pipelines.batching import Batching, build_batches


def batch_order(
    *,
    pipeline: str = "batch",
    num_threads: int = 1,
    shuffle: bool = False,
    samples: int = 22,
    num_epochs: int | None = 2,
    batch_size: int = 5,
    capacity: int = 32,
    seed: int | None = 1,
    allow_smaller_final_batch: bool = False,
    min_after_dequeue: int | None = None,
) -> Any:
    """Batches of (data, labels): queue-runner tensors, or a Dataset for `tf_data`."""
    if isinstance(samples, bool) or not isinstance(samples, int) or samples < 1:
        raise InputError(f"samples is {samples!r}; use a whole number, 1 or more.")
    how = Batching(
        pipeline=pipeline,
        num_threads=num_threads,
        shuffle=shuffle,
        num_epochs=num_epochs,
        batch_size=batch_size,
        capacity=capacity,
        seed=seed,
        allow_smaller_final_batch=allow_smaller_final_batch,
        min_after_dequeue=min_after_dequeue,
    )
    labels = np.arange(samples, dtype=np.int64)
    data = np.stack([labels, labels + 0.5], axis=1)
    return build_batches([data, labels], how, _prepare)


def _wait(label: np.int64) -> np.int64:
    # A sleep needs no core, so other threads overtake it even on a small or busy machine.
    if label % 8 == 1:
        time.sleep(0.002)
    return label


@tf.autograph.experimental.do_not_convert
def _prepare(data: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    late = tf.numpy_function(_wait, [label], tf.int64)
    late.set_shape([])
    return data, late
