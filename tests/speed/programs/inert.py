"""Programs in which parallel_iterations has nothing to act on."""

import tensorflow as tf
from services import wait


def eager():
    return tf.map_fn(
        lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), tf.range(8.0)
    )


@tf.function(jit_compile=True)  # blamed
def compiled():
    return tf.map_fn(tf.sin, tf.range(8.0))


@tf.function(jit_compile=True)  # blamed
def _compiled_part(items):
    return tf.map_fn(tf.cos, items)


@tf.function
def calls_compiled():
    return _compiled_part(tf.range(8.0)) + 1


@tf.function
def unrolled():
    return sum(tf.sin(float(n)) for n in range(4))


@tf.function
def one_iteration():
    return tf.map_fn(lambda x: tf.numpy_function(wait(0.004), [x], tf.float32, False), tf.ones(1))


def pipeline():
    return tf.data.Dataset.range(8).batch(2)


@tf.function
def raises():
    return tf.map_fn(lambda x: tf.debugging.check_numerics(1 / x, "bad item"), tf.range(4.0))


@tf.function
def over_dataset():
    total = tf.constant(0, tf.int64)
    for item in tf.data.Dataset.range(8):  # blamed
        total += item
    return total


@tf.function
def _graph_loop():
    return tf.map_fn(tf.sin, tf.range(8.0))


def calls_graph_loop():
    return _graph_loop()
