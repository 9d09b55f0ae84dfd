"""A value whose update depends on the new counter, through tf.cond."""

import tensorflow as tf


def conditional(n: int = 10) -> tf.Tensor:
    def body(i: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
        new_i = tf.compat.v1.Print(i + 1, [i], "i:")
        new_x = tf.cond(
            new_i <= 5,
            lambda: tf.compat.v1.Print(x, [x], "x:"),
            lambda: tf.compat.v1.Print(x + 1, [x], "x:"),
        )
        return [new_i, new_x]

    return tf.while_loop(lambda i, x: i < n, body, [tf.constant(0), tf.constant(0)])[1]
