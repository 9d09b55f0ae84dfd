"""Real work in each iteration that needs no other iteration."""

import time

import numpy as np
import tensorflow as tf


def _compute(i: tf.Tensor) -> tf.Tensor:
    """The rank of a random matrix. One such decomposition uses one core."""
    size = 80 - 20 * (i % 3)  # uneven, so that later iterations can finish first
    matrix = tf.random.stateless_normal([size, size], seed=[i, 0], dtype=tf.float64)
    return tf.reduce_sum(tf.cast(tf.linalg.svd(matrix, compute_uv=False) > 1e-9, tf.int32))


def _slow_service(i: np.int32) -> np.int32:
    time.sleep(0.0015 - 0.0005 * (i % 3))
    return np.int32(80 - 20 * (i % 3))


def _wait(i: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.numpy_function(_slow_service, [i], tf.int32, stateful=False), [])


def independent_work(n: int = 10, work: str = "compute") -> list[tf.Tensor]:
    kinds = {"compute": _compute, "wait": _wait}
    if work not in kinds:
        raise ValueError(f"work is {work!r}; use compute or wait.")

    def body(i: tf.Tensor, x: tf.TensorArray) -> list[tf.Tensor]:
        answer = kinds[work](i)
        answer = tf.compat.v1.Print(answer, [i, answer], "x:")
        return [tf.compat.v1.Print(i + 1, [i], "i:"), x.write(i, answer)]

    start = [tf.constant(0), tf.TensorArray(tf.int32, size=n, element_shape=[])]
    i, x = tf.while_loop(lambda i, x: i < n, body, start)
    return [i, x.stack()]
