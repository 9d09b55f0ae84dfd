"""Scores words through a table and a slow service, and counts them in a mutable table."""

import threading
import time

import numpy as np
import tensorflow as tf

ids = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b", "c"], [1, 2, 3]), 0)
weights = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0)
weights.insert([1, 2, 3], [0.5, 1.5, 2.5])


class Service:
    def __init__(self):
        self.lock, self.factor = threading.Lock(), 10

    def score(self, weight):
        time.sleep(0.01)
        return np.float32(weight * self.factor)


service = Service()


@tf.function
def scores(words):
    def one(weight):
        return tf.numpy_function(lambda w: service.score(w), [weight], tf.float32, stateful=False)

    return tf.map_fn(one, weights.lookup(ids.lookup(words)))


print(scores(tf.constant(list("abcxabca"))).numpy())
