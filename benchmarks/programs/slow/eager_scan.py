"""One long tf.scan, outside any tf.function."""

import tensorflow as tf

prices = tf.random.stateless_normal([6000, 8], seed=[1, 1])


def smooth(mean, price):
    return 0.9 * mean + 0.1 * tf.tanh(price)


means = tf.scan(smooth, prices)
print(float(tf.reduce_mean(means)))
