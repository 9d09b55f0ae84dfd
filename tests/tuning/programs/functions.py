import os
import time

import numpy as np
import tensorflow as tf


def _wait(number):
    time.sleep(0.004)
    return np.float32(number)


@tf.function
def waits():
    def one(number):
        return tf.numpy_function(_wait, [number], tf.float32, stateful=False)

    return tf.map_fn(one, tf.range(12.0), parallel_iterations=1)


def eager():
    return tf.map_fn(lambda x: x * x + 1, tf.range(30.0))


@tf.function(jit_compile=True)
def compiled():
    return tf.scan(lambda a, x: a * 0.5 + x, tf.range(9.0))


@tf.function
def noisy():
    return tf.map_fn(lambda x: x + 1e-9 * tf.random.uniform([]), tf.range(1.0, 7.0))


SEED = tf.Variable([1, 2]) if tf.executing_eagerly() else None


@tf.function
def seeded():
    noise = tf.random.stateless_normal([6], SEED)
    return tf.scan(lambda a, x: a + x, noise)


@tf.function
def spelt():
    return tf.map_fn(lambda n: tf.strings.length(tf.strings.as_string(n)), SEED + 8)


@tf.function
def of_the_process():
    number = tf.numpy_function(lambda: np.float32(os.getpid()), [], tf.float32)
    return tf.scan(lambda a, x: a + x, tf.range(4.0) * number)


def balance():
    total = tf.compat.v1.Variable(0.0)

    def body(i, _):
        after = total.read_value() + tf.compat.v1.py_func(_wait, [i], tf.float32, stateful=False)
        return i + 1, total.assign(after)

    return tf.while_loop(lambda i, _: i < 8, body, [0, 0.0], parallel_iterations=1)[1]
