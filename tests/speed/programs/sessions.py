"""TF1 graphs, in which nothing waits for a side effect unless the program says so."""

import tensorflow.compat.v1 as tf
from services import wait

tf.disable_v2_behavior()


def _slow(x):
    return tf.reshape(tf.py_func(wait(0.004), [x], tf.float32), [])


def independent():
    return tf.while_loop(lambda i, _: i < 14, lambda i, s: (i + 1, s + _slow(i)), [0, 0.0])[1]


def carried():
    def body(i, state):
        return i + 1, tf.reshape(tf.py_func(wait(0.004), [state], tf.float32), [])  # blamed

    return tf.while_loop(lambda i, _: i < 12, body, [0, 0.0])[1]


def waits_for_update():
    total = tf.Variable(0.0)

    def body(i):
        value = _slow(i)
        update = tf.assign_add(total, value)  # blamed
        with tf.control_dependencies([update]):
            return i + 1

    return tf.while_loop(lambda i: i < 12, body, [0])


def prints_on_the_counter():
    def body(i, total):
        value = _slow(i)
        return tf.Print(i + 1, [value], "value "), total + value  # blamed

    return tf.while_loop(lambda i, _: i < 12, body, [0, 0.0])


def loses_updates():
    total = tf.Variable(0.0)

    def body(i, _):
        return i + 1, tf.identity(tf.assign(total, total + _slow(total + tf.to_float(i))))

    return tf.while_loop(lambda i, _: i < 6, body, [0, 0.0])[1]


def updates_afterwards():
    total = tf.Variable(0.0)
    carried = tf.while_loop(lambda i, _: i < 12, lambda i, s: (i + 1, s + _slow(i)), [0, 0.0])
    return tf.assign_add(total, carried[1])


def prints_on_the_total():
    def body(i, total):
        value = _slow(i)
        return i + 1, tf.Print(total + value, [value], "value ")

    return tf.while_loop(lambda i, _: i < 12, body, [0, 0.0])


def slow_source():
    items = tf.data.make_one_shot_iterator(tf.data.Dataset.range(12).repeat().map(_slow))

    def body(i, total):
        return i + 1, total + items.get_next()  # blamed

    return tf.while_loop(lambda i, _: i < 12, body, [0, 0.0])[1]
