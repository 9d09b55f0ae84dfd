"""A counter and a tensor that need nothing of each other but the loop's condition."""

import tensorflow as tf


def _loop(n: int) -> list[tf.Tensor]:
    def body(i: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
        return [
            tf.compat.v1.Print(i + 2, [i], "i:"),
            tf.compat.v1.Print(x + 1, [x], "x:", summarize=10),
        ]

    return tf.while_loop(lambda i, x: i < n, body, [tf.constant(0), tf.range(n)])


def counter_tensor(n: int = 10) -> tf.Tensor:
    return _loop(n)[1]


def counter_tensor_pruned(n: int = 10) -> tf.Tensor:
    return _loop(n)[0]
