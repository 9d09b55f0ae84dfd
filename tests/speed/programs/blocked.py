"""Loops whose iterations wait for one another. `# blamed` marks the line to change."""

import numpy as np
import tensorflow as tf
from services import wait

visits = tf.Variable(0)
level = tf.Variable(0.0)
generator = tf.random.Generator.from_seed(3)
table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0)
ITEMS = np.arange(12, dtype=np.float32)


def stateful_callback():
    def body(item):
        tf.print("item", item)
        return tf.numpy_function(wait(0.004), [item], tf.float32)  # blamed

    return tf.map_fn(body, ITEMS)


def py_function():
    def body(item):
        return tf.py_function(wait(0.004), [item], tf.float32)  # blamed

    return tf.map_fn(body, ITEMS)


def sums_in_variable():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        visits.assign_add(tf.cast(tf.reshape(value, []), tf.int32))  # blamed
        return value

    return tf.map_fn(body, ITEMS)


def prints_value():
    def body(item):
        visits.assign_add(1)
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        tf.print("value", value)  # blamed
        tf.print("item", item)
        return value

    return tf.map_fn(body, ITEMS)


def asserts_value():
    def body(item):
        visits.assign_add(1)
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        tf.debugging.assert_positive(value)  # blamed
        return value

    return tf.map_fn(body, ITEMS)


def draws_last():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        count = tf.cast(tf.reshape(value, [1]), tf.int32)
        return tf.reduce_sum(generator.normal(count))  # blamed

    return tf.map_fn(body, ITEMS)


def feeds_back_through_variable():
    for item in tf.range(12.0):
        value = tf.numpy_function(wait(0.004), [level + item], tf.float32, stateful=False)
        level.assign(tf.reshape(value, []))  # blamed
    return level.read_value()


def stateful_branch():
    def body(item):
        def slow():
            return tf.reshape(tf.numpy_function(wait(0.006), [item], tf.float32), [])  # blamed

        return tf.cond(item % 2 == 0, slow, lambda: item)

    return tf.map_fn(body, ITEMS)


def writes_in_branch():
    for item in tf.range(12.0):
        value = tf.reshape(tf.numpy_function(wait(0.004), [item], tf.float32, False), [])
        if value > 5:
            visits.assign_add(1)  # blamed
    return visits.read_value()


def writes_in_inner_function():
    @tf.function
    def record(value):
        level.assign_add(tf.reshape(value, []))  # blamed

    for item in tf.range(12.0):
        record(tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False))
    return level.read_value()


def scan_of_state():
    def step(state, item):
        value = tf.numpy_function(wait(0.004), [state], tf.float32, stateful=False)  # blamed
        return 0.5 * item + tf.reshape(value, [])

    return tf.scan(step, ITEMS, 0.0)


def partly_carried():
    state = 0.0
    for item in tf.range(12.0):
        loaded = tf.numpy_function(wait(0.005), [item], tf.float32, stateful=False)
        state = tf.numpy_function(wait(0.004), [state, loaded], tf.float32, False)  # blamed
        state = tf.reshape(state, [])
    return state


def stops_on_value():
    item, value = tf.constant(0.0), tf.constant(0.0)
    while value < 6.5:
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)  # blamed
        item, value = item + 1, tf.reshape(value, [])
    return value


def _fetch(*numbers):
    return tf.reshape(tf.numpy_function(wait(0.004), numbers, tf.float32, False), [])  # blamed


def one_helper_twice():
    state = 0.0
    for item in tf.range(12.0):
        loaded = _fetch(item)
        state = _fetch(state, loaded)  # caller
    return state


def fills_table():
    def body(item):
        value = tf.numpy_function(wait(0.004), [item], tf.float32, stateful=False)
        table.insert(tf.cast(item, tf.int32), tf.reshape(value, []))  # blamed
        return value

    return tf.map_fn(body, ITEMS)


def slow_source():
    slowly = tf.data.Dataset.from_tensor_slices(ITEMS).map(
        lambda item: tf.reshape(tf.numpy_function(wait(0.006), [item], tf.float32), [])
    )
    total = 0.0
    for item in iter(slowly):  # blamed
        total += item
    return total


def walks_pages():
    token = 1.0
    for page in tf.range(12.0):
        token = _fetch(page, token)
    return token


def searches_until_done():
    step, score = tf.constant(0), tf.constant(0.0)
    while step < 12 and score < 100:
        step, score = step + 1, _fetch(score)
    return score
