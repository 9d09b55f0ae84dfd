"""Asks a slow service for the postage of 16 parcels, and adds it to an account."""

import time

import numpy as np
import tensorflow as tf

WEIGHTS = tf.range(1, 17) * 250
owed = tf.Variable(0)


def postage(grams):
    time.sleep(0.006)  # stands in for a request
    return np.int32(320 + grams // 10)


@tf.function
def before():
    def one(grams):
        cents = tf.numpy_function(postage, [grams], tf.int32, stateful=False)
        owed.assign_add(tf.reshape(cents, []))
        return cents

    return tf.map_fn(one, WEIGHTS, parallel_iterations=16)


@tf.function
def after():
    def one(grams):
        return tf.numpy_function(postage, [grams], tf.int32, stateful=False)

    cents = tf.map_fn(one, WEIGHTS, parallel_iterations=16)
    owed.assign_add(tf.reduce_sum(cents))
    return cents
