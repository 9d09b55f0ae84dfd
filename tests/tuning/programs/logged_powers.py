"""XLA can take the loop, but not the callback after it."""

import tensorflow as tf


@tf.function
def powers(x):
    total = x
    for _ in tf.range(20):
        x = x * 1.01
        total += x
    return tf.numpy_function(lambda array: array + 1, [total], tf.float32)


result = powers(tf.range(5.0)).numpy()
