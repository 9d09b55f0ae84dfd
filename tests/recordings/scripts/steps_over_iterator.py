"""Runs several steps a call over an iterator whose source is slow."""

import time

import tensorflow as tf


def fetch(n):
    time.sleep(0.01)
    return n


rows = tf.data.Dataset.range(1000).map(lambda n: tf.numpy_function(fetch, [n], tf.int64))
iterator = iter(rows)
next(iterator)


@tf.function
def several_steps(iterator):
    total = tf.constant(0, tf.int64)
    for _ in tf.range(8):
        total += tf.reshape(next(iterator), [])
    return total


for _ in range(2):
    print(int(several_steps(iterator)))
