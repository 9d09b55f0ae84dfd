"""A gradient through a simulation whose Python loop is in a helper."""

import tensorflow as tf

push = tf.Variable(0.1)


def swing(angle, speed):
    for _ in range(200):
        speed = speed + 0.01 * (push - tf.sin(angle))
        angle = angle + 0.01 * speed
    return angle


@tf.function
def improve(start):
    with tf.GradientTape() as tape:
        miss = tf.reduce_mean((swing(start, tf.zeros_like(start)) - 1) ** 2)
    push.assign_sub(0.1 * tape.gradient(miss, push))


for _ in range(10):
    improve(tf.linspace(0.0, 0.5, 16))
