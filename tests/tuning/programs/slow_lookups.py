"""Twelve waits that could overlap, in a loop that takes them one at a time."""

import time

import tensorflow as tf


def look_up(key):
    time.sleep(0.01)
    return 2 * key


@tf.function
def prices(keys):
    def price(key):
        return tf.numpy_function(look_up, [key], tf.int32, stateful=False)

    return tf.map_fn(price, keys, parallel_iterations=1)


result = prices(tf.range(12)).numpy()
