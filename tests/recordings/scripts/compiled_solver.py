"""Newton's method, compiled."""

import tensorflow as tf


@tf.function(jit_compile=True)
def root(x):
    guess = tf.ones_like(x)
    for _ in tf.range(30):
        guess = (guess + x / guess) / 2
    return guess


print(root(tf.constant([2.0, 9.0])).numpy())
