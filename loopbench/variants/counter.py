"""The simplest loop: one counter."""

import tensorflow as tf


def counter(n: int = 10) -> tf.Tensor:
    def body(i: tf.Tensor) -> list[tf.Tensor]:
        return [tf.compat.v1.Print(i + 2, [i], "i:")]

    return tf.while_loop(lambda i: i < n, body, [tf.constant(0)])[0]
