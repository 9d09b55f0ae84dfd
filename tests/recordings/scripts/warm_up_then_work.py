"""Two looping functions. One is warmed up on a trifle, and the other is slow outside its loop."""

import time

import tensorflow as tf

total = tf.Variable(0.0)


def slowly(seconds):
    def wait(x):
        time.sleep(seconds)
        return x

    return wait


@tf.function
def prepare(x):
    x = tf.numpy_function(slowly(0.3), [x], tf.float32)
    return tf.map_fn(tf.square, tf.reshape(x, [3]))


@tf.function
def accumulate(n):
    for i in tf.range(n):
        price = tf.numpy_function(slowly(0.01), [tf.cast(i, tf.float32)], tf.float32, False)
        total.assign_add(tf.reshape(price, []))
    return total


prepare(tf.ones(3))
accumulate(tf.constant(1))
print(float(accumulate(tf.constant(12))))
