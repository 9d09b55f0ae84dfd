"""Eager and traced programs whose state lies in datasets, inner functions or unusual ops."""

import numpy as np
import tensorflow as tf

pages = tf.data.Dataset.range(6, output_type=tf.float32).batch(3)
loose = tf.data.Dataset.range(8).map(tf.square, num_parallel_calls=3, deterministic=False)
tidy = tf.data.Dataset.range(8).map(tf.square, num_parallel_calls=3)
jittered = pages.map(lambda x: x + tf.random.uniform([], seed=4), num_parallel_calls=2)  # gap
visits = tf.Variable(10)
coin = tf.random.Generator.from_seed(8)


def jitter_each():
    return tf.map_fn(lambda x: x + tf.random.normal([], seed=9), tf.range(5.0))


@tf.function
def traced_roots():
    return tf.map_fn(tf.sqrt, tf.range(4.0))


@tf.function
def pure_rows_of_pages():
    total = 0.0
    for page in pages:
        total += tf.reduce_sum(tf.map_fn(tf.exp, page))
    return total


@tf.function
def noisy_rows_of_pages():
    total = 0.0
    for page in pages:
        total += tf.map_fn(lambda x: x * tf.random.normal([], seed=9), page)[0]  # gap
    return total


def digits(items):
    number = tf.constant(0, tf.int64)
    for item in items:
        number = 7 * number + item
    return number


def loose_digits():
    return digits(loose)


def tidy_digits():
    return digits(tidy)


def loose_digits_by_iterator():
    return digits(iter(loose))


@tf.function
def jittered_pages():
    return jittered.reduce(0.0, lambda total, page: total / 2 + page[0])


def jittered_while_eager():
    def jitter(x):
        return x + tf.random.uniform([], maxval=9, dtype=tf.int64)  # gap

    return digits(tidy.map(jitter, num_parallel_calls=2))


@tf.function
def overwrites_its_input():
    def put(k):
        return tf.raw_ops.InplaceAdd(x=slots, i=[0], v=[k])[0]  # gap

    slots = tf.cast([visits, visits], tf.float32)
    return tf.map_fn(put, tf.range(4.0))


@tf.function
def counts_pages():
    for _ in pages:
        visits.assign_add(1)
    return tf.map_fn(lambda k: k * visits, tf.range(2))


@tf.function
def tensor_default(table=np.int32([[0, 1], [2, 3], [4, 5]])):  # noqa: B008
    return tf.map_fn(lambda row: row[1] + visits, table)


@tf.function
def reseeds_its_generator():
    def toss(_):
        return tf.numpy_function(np.negative, [coin.uniform([])], tf.float32, stateful=False)

    coin.reset_from_seed(2)
    return tf.map_fn(toss, tf.range(3.0))


@tf.function
def pools_at_random():
    images, ratio = tf.ones([2, 1, 6, 6, 1]) * tf.cast(visits, tf.float32), [1, 1.4, 1.4, 1]
    return tf.map_fn(lambda x: tf.reduce_max(tf.nn.fractional_avg_pool(x, ratio)[0]), images)


@tf.function
def old_style_functions():
    scores = tf.random.stateless_normal([5, 1, 3], [1, 1]) * tf.cast(visits, tf.float32)
    return tf.nn.ctc_loss(tf.constant([[1, 2]]), scores, [2], [5], blank_index=0)
