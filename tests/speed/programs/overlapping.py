"""Loops whose iterations overlap. Many are the twin of a blocked loop, or its repair."""

import time

import numpy as np
import tensorflow as tf
from services import wait

visits = tf.Variable(0)
generator = tf.random.Generator.from_seed(3)
table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0)
ITEMS = np.arange(12, dtype=np.float32)


def autograph_for():
    total = 0.0
    for item in tf.range(20.0):
        total += tf.reshape(tf.numpy_function(wait(0.003), [item], tf.float32, False), [])
    return total


def pure_callback():
    return tf.map_fn(lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), ITEMS)


def summed_afterwards():
    values = tf.map_fn(lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), ITEMS)
    visits.assign_add(tf.reduce_sum(tf.cast(values, tf.int32)))
    return values


def counts_visits():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        visits.assign_add(1)
        return value

    return tf.map_fn(body, ITEMS)


def prints_item():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        tf.print("item", item)
        return value

    return tf.map_fn(body, ITEMS)


def checked_afterwards():
    values = tf.map_fn(lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), ITEMS)
    tf.debugging.assert_positive(values)
    tf.print("values", values)
    return values


def draws_first():
    def body(item):
        noise = generator.normal([])
        return tf.numpy_function(wait(0.004), [item + noise], tf.float32, stateful=False)

    return tf.map_fn(body, ITEMS)


def draws_stateless():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        return value + tf.random.stateless_normal(tf.shape(value), [3, tf.cast(item, tf.int32)])

    return tf.map_fn(body, ITEMS)


def fixed_trip_count():
    item, value = 0.0, 0.0
    for item in tf.range(12.0):
        value = tf.maximum(value, tf.numpy_function(wait(0.004), [item], tf.float32, False))
        value = tf.reshape(value, [])
    return value


def slow_branch():
    def body(item):
        def slow():
            return tf.reshape(tf.numpy_function(wait(0.006), [item], tf.float32, False), [])

        return tf.cond(item % 2 == 0, slow, lambda: item)

    return tf.map_fn(body, tf.range(20.0))


def inner_function():
    @tf.function
    def look_up(item):
        return tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)

    return tf.map_fn(look_up, ITEMS)


def uneven():
    def fetch(item):
        time.sleep(0.012 if item % 5 == 0 else 0.002)
        return item

    return tf.map_fn(lambda x: tf.numpy_function(fetch, [x], tf.float32, False), tf.range(20.0))


def three_iterations():
    return tf.map_fn(lambda x: tf.numpy_function(wait(0.015), [x], tf.float32, False), ITEMS[:3])


def many_short_waits():
    items = tf.range(80.0)
    return tf.map_fn(lambda x: tf.numpy_function(wait(0.001), [x], tf.float32, False), items)


def two_lookups():
    def body(item):
        left = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        right = tf.numpy_function(wait(0.003), [-item], tf.float32, stateful=False)
        return left + right

    return tf.map_fn(body, ITEMS)


def large_buffers():
    def body(item):
        buffer = tf.fill([512, 1024], item)
        scale = tf.numpy_function(wait(0.008), [buffer[0, 0]], tf.float32, stateful=False)
        return tf.reduce_max(buffer * scale)

    return tf.map_fn(body, ITEMS)


def fills_table_afterwards():
    values = tf.map_fn(lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), ITEMS)
    table.insert(tf.cast(ITEMS, tf.int32), tf.reshape(values, [-1]))
    return values


def one_wait_at_a_time():
    return tf.map_fn(
        lambda x: tf.numpy_function(wait(0.04), [x], tf.float32, False),
        ITEMS,
        parallel_iterations=1,
    )
