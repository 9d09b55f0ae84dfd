"""Moves points towards a sphere, with steps that grow ever smaller."""

import tensorflow as tf


@tf.function
def descend(points, rate):
    for _ in tf.range(10):
        lengths = tf.norm(points, axis=1, keepdims=True)
        points -= rate * (lengths - 1) * points / lengths
    return points


points = tf.random.stateless_normal([500, 3], seed=[0, 1])
for step in range(100):
    points = descend(points, 0.1 * 0.98**step)
print("Mean length:", float(tf.reduce_mean(tf.norm(points, axis=1))))
