"""Programs with more than one loop."""

import tensorflow as tf
from services import wait


def slow(*inputs, stateful=False):
    return tf.reshape(tf.numpy_function(wait(0.003), inputs, tf.float32, stateful), [])


def grid():
    def row(y):
        return tf.map_fn(lambda x: slow(x, y), tf.range(6.0))

    return tf.map_fn(row, tf.range(4.0))


def independent_chains():
    def chain(start):
        return tf.foldl(slow, tf.range(4.0), start)

    return tf.map_fn(chain, tf.range(6.0))


def rounds_of_independent_work():
    def one_round(state, _):
        return tf.reduce_mean(tf.map_fn(lambda x: slow(x, state), tf.range(8.0)))

    return tf.foldl(one_round, tf.range(3.0), 0.0)


def stateful_grid():
    def row(y):
        return tf.map_fn(lambda x: slow(x, y, stateful=True), tf.range(4.0))

    return tf.map_fn(row, tf.range(4.0))


def short_chain_then_map():
    start = tf.foldl(slow, tf.range(2.0), 0.0)
    return tf.map_fn(lambda x: slow(x, start), tf.range(20.0))


def _with_gradient(backward):
    @tf.custom_gradient
    def layer(x):
        return slow(x), lambda upstream: backward(upstream, x)

    items = tf.range(10.0)
    with tf.GradientTape() as tape:
        tape.watch(items)
        loss = tf.reduce_sum(tf.map_fn(layer, items))
    return loss, tape.gradient(loss, items)


def pure_gradient():
    return _with_gradient(slow)


def stateful_gradient():
    def backward(upstream, x):
        return tf.reshape(tf.numpy_function(wait(0.006), [upstream, x], tf.float32), [])  # blamed

    return _with_gradient(backward)


def _after_long_wait(small):
    return tf.numpy_function(wait(0.4), [tf.reduce_sum(small)], tf.float32, False)


def small_blocked_loop():
    return _after_long_wait(tf.map_fn(lambda x: slow(x, stateful=True), tf.range(4.0)))


def small_cheap_loop():
    return _after_long_wait(tf.map_fn(tf.sin, tf.range(50.0)))


def many_blocked_then_a_chain():
    items = tf.range(4.0)
    for _ in range(24):
        items = tf.map_fn(lambda x: slow(x / 4, stateful=True), items)
    return tf.foldl(slow, tf.tile(items, [2]), 0.0)
