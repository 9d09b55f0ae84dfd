"""Loops that print nothing, nest, run long, or are no graph loop at all."""

import tensorflow as tf


@tf.function
def nested() -> tf.Tensor:
    def row(i: tf.Tensor) -> tf.Tensor:
        with tf.name_scope("inner"):
            return tf.reduce_sum(tf.map_fn(lambda j: tf.sin(i * j), tf.range(3.0)))

    rows = tf.map_fn(row, tf.range(4.0))
    return tf.map_fn(tf.cos, tf.stack([tf.reduce_min(rows), tf.reduce_max(rows)]))


@tf.function
def printing_outside() -> tf.Tensor:
    total = tf.constant(0)
    for i in tf.range(3):
        for j in tf.range(2):
            tf.print("inner:", i, j)
            total += j
        tf.print("outer:", i)
    tf.print("total:", total)
    return total


@tf.function
def unrolled() -> tf.Tensor:
    return tf.add_n([tf.sin(tf.random.stateless_normal([], [i, 0])) for i in range(3)])


@tf.function
def one_after_another() -> tf.Tensor:
    x = tf.random.stateless_uniform([192, 192], [1, 2])
    for _ in range(2):
        _, x = tf.while_loop(lambda i, x: i < 40, lambda i, x: (i + 1, x @ x), (0, x))
    return tf.size(tf.where(x > 0))
