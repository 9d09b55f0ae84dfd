"""Loops of any length. Each runs as a tf.function, and in a Session with either control flow."""

import time

import numpy as np
import tensorflow as tf


def _wait(seconds, value):
    def sleep(seconds, value):
        time.sleep(seconds)
        return value

    waited = tf.numpy_function(sleep, [tf.cast(seconds, tf.float64), value], tf.float32, False)
    return tf.ensure_shape(waited, [])


def _loop(n, body, start=0.0):
    return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, body(i, x)), [0, start])[1]


def _map(n, function):
    return tf.map_fn(function, tf.range(float(n)))


def _flow(v1):
    if v1:
        tf.compat.v1.disable_control_flow_v2()


def pure(n=60_000, v1=False):
    _flow(v1)
    return _map(n, lambda x: x * x + 1)


def noise(n=60_000, v1=False):
    _flow(v1)
    return _map(n, lambda x: x + tf.random.normal([], seed=1))  # draws


def late_noise(n=60_000, after=50_000):
    return _map(n, lambda x: tf.cond(x < after, lambda: x, lambda: tf.random.normal([], seed=1)))


_total = []


def ordered_updates(n=60_000):
    if not _total:
        with tf.init_scope():
            _total.append(tf.Variable(0.0))
    _loop(n, lambda i, x: _total[0].assign(0.5 * _total[0] + tf.cast(i, tf.float32)))
    return _total[0].read_value()


def waits(n=400, each=0.005):
    return _map(n, lambda x: _wait(each, x))  # waits


def chain(n=400):
    return _loop(n, lambda i, x: _wait(0.004, x) + 1)  # chained


def partly_carried(n=400):
    def body(i, x):
        return _wait(0.002, x + _wait(0.004, tf.cast(i, tf.float32)))

    return _loop(n, body)


def nested(n=24, inner=24, v1=False):
    _flow(v1)
    return _map(n, lambda start: _loop(inner, lambda i, x: _wait(0.003, x) + 1, start))


def inner_parallel(n=24, inner=24):
    return _loop(n, lambda i, x: tf.reduce_mean(_map(inner, lambda y: _wait(0.003, x + y))))


def uneven(n=400):
    return _map(n, lambda x: _wait(0.002 + 0.008 * tf.cast(x % 4 == 0, tf.float32), x))


def slows_down(n=1500):
    def body(i, x):
        return tf.cond(
            i < n // 2,
            lambda: x + 1,
            lambda: _wait(0.003, x),  # later
        )

    return _loop(n, body)


def grows(n=500):
    def body(size):
        return tf.sort(tf.sin(tf.range(size * 100 + 1)))[0]  # grows

    return _map(n, body)


def with_gradient(n=3000, v1=False):
    _flow(v1)
    start = tf.constant(0.5)
    return tf.gradients(_loop(n, lambda i, x: tf.sin(x) + 0.1, start), start)[0]


def must_finish(n=60_000):
    def body(i, x):
        return i + 1, x + tf.random.normal([], seed=1) * 0

    count, total = tf.while_loop(lambda i, _: i < n, body, [0, 0.0])
    with tf.control_dependencies([tf.debugging.assert_equal(count, n)]):
        return tf.identity(total)


def pure_but_must_finish(n=60_000):
    count = _loop(n, lambda i, x: x + 1)
    return tf.reshape(tf.range(count), [n])[-1]


def table(rows=5000, v1=False):
    _flow(v1)
    values = tf.constant(np.arange(rows * 1000, dtype=np.float32).reshape(rows, 1000) % 7)
    return _map(3, lambda k: values[tf.cast(k, tf.int32), 1] + tf.random.normal([], seed=1) * 0)
