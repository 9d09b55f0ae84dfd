"""tf.functions for `check`. A line that it must blame ends with `# race`."""

import os
import time

import numpy as np
import tensorflow as tf

seen = []
ledger = {"total": 0}
count = tf.Variable(0)
generator = tf.random.Generator.from_seed(3)
rows = iter(tf.data.Dataset.range(6))


def remember(item):
    seen.append(int(item))
    return np.int32(len(seen))


def load(_):
    return np.int32(ledger["total"])


def store(value):
    ledger["total"] = int(value)
    return value


def slow_deposit(item):
    total = ledger["total"]
    time.sleep(0.02)
    ledger["total"] = total + 1
    return item


def slow_double(item):
    time.sleep(0.001)
    return np.int32(2 * item)


def python(function, x, stateful=False):
    return tf.reshape(tf.numpy_function(function, [x], tf.int32, stateful=stateful), [])


def seeded_draw():
    return tf.random.normal([], seed=1)


def each(function, n=6, dtype=tf.int32):
    return tf.map_fn(function, tf.range(n), fn_output_signature=dtype, parallel_iterations=4)


@tf.function
def seeded_dropout():
    def one(item):
        kept = tf.ones([16]) * tf.cast(python(slow_double, item) + 1, tf.float32)
        return tf.nn.dropout(kept, 0.5, seed=5)  # race

    return each(one, dtype=tf.float32)


@tf.function
def stateless_noise():
    return each(lambda item: tf.random.stateless_normal([], [7, item]), dtype=tf.float32)


@tf.function
def unseeded_noise():
    return each(lambda _: tf.random.normal([]), dtype=tf.float32)


@tf.function
def chained_noise():
    def body(i, total):
        with tf.control_dependencies([total]):
            return i + 1, total * 2 + tf.random.normal([], seed=1)

    return tf.while_loop(lambda i, _: i < 6, body, [0, 0.0])[1]


@tf.function
def nested_noise():
    def row(_):
        def body(i, total):
            with tf.control_dependencies([total]):
                return i + 1, total + tf.random.uniform([], 0, 99, tf.int32, seed=2)  # race

        return tf.while_loop(lambda i, _: i < 3, body, [0, 0])[1]

    return each(row, 3)


@tf.function
def long_noise(n=1500):
    return each(lambda _: tf.random.normal([], seed=4), n, tf.float32)  # race


@tf.function
def generator_draws():
    return each(lambda _: generator.normal([]), dtype=tf.float32)


@tf.function
def iterator_rows():
    return each(lambda _: next(rows), dtype=tf.int64)


@tf.function
def variable_counter():
    return each(lambda item: count.assign(count + item))


@tf.function
def honest_append():
    return each(lambda item: python(remember, item, stateful=True))


@tf.function
def lying_ledger():
    def one(item):
        total = tf.numpy_function(load, [item], tf.int32, stateful=False)  # race
        return tf.numpy_function(store, [total + item + 1], tf.int32, stateful=False)  # race

    return tf.reduce_max(each(one))


@tf.function
def pure_callback():
    return each(lambda item: python(slow_double, item))


@tf.function
def chance():
    draws = each(lambda item: python(lambda _: np.int32(int.from_bytes(os.urandom(3))), item))
    return tf.reduce_sum(draws)


@tf.function
def stamped_noise():
    noise = each(lambda _: tf.random.normal([], seed=4), dtype=tf.float32)  # race
    return noise, tf.timestamp()


@tf.function(jit_compile=True)
def compiled():
    return each(lambda item: item * 2)


@tf.function
def no_loop():
    return count.assign_add(1)


def eager():
    return tf.while_loop(lambda i: i < 3, lambda i: [i + count.assign_add(1)], [0])


def eager_wrapper():
    return seeded_dropout()


@tf.function
def noise_after_warm_up():
    warm = count.assign_add(1) > 3
    return each(lambda _: tf.cond(warm, seeded_draw, lambda: 0.0), dtype=tf.float32)


@tf.function
def noise_of_growing_length():
    return each(lambda _: seeded_draw(), count.assign_add(1), tf.float32)


@tf.function
def noise_behind_a_flag():
    return tf.cond(count > 0, lambda: each(lambda _: seeded_draw(), dtype=tf.float32), lambda: 0.0)


@tf.function
def noise_a_window_apart():
    return each(lambda item: tf.cond(item % 4 == 0, seeded_draw, lambda: 0.0), 9, tf.float32)


@tf.function
def chained_branches():
    while count < 5:
        if count > 100:
            count.assign(0)
        else:
            count.assign_add(1)
    return count + 1


@tf.function
def threaded_dataset():
    draws = tf.data.Dataset.range(20).map(lambda _: seeded_draw(), num_parallel_calls=4)
    return draws.reduce(0.0, lambda total, draw: total / 2 + draw)


@tf.function
def eager_callback():
    def add(item):
        return count.assign_add(item)

    return each(lambda item: tf.reshape(tf.py_function(add, [item], tf.int32), []))


@tf.function
def overlapping_deposits():
    def one(item):
        doubled = tf.numpy_function(slow_double, [item], tf.int32, stateful=False)
        return tf.numpy_function(slow_deposit, [doubled], tf.int32, stateful=False)  # race

    return python(load, tf.reduce_sum(each(one)))
