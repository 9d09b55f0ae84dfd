"""Adds noise to 32 signals. The seed is set, and yet the result of `before` can vary."""

import tensorflow as tf

tf.random.set_seed(7)
SIGNALS = tf.reshape(tf.sin(tf.range(32 * 1000.0)), [32, -1])


@tf.function
def before():
    def one(signal):
        noise = tf.random.normal(signal.shape)
        return tf.reduce_max(signal + noise)

    return tf.map_fn(one, SIGNALS, parallel_iterations=8)


@tf.function
def after():
    def one(i):
        noise = tf.random.stateless_normal(SIGNALS[i].shape, seed=[7, i])
        return tf.reduce_max(SIGNALS[i] + noise)

    return tf.map_fn(one, tf.range(32), parallel_iterations=8, fn_output_signature=tf.float32)
