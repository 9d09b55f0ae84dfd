"""The training step stands in the loop itself."""

import tensorflow as tf

x = tf.random.stateless_normal([64, 10], seed=[1, 1])
y = tf.sin(x[:, :1])
first = tf.Variable(0.1 * tf.random.stateless_normal([10, 16], seed=[1, 2]))
second = tf.Variable(tf.zeros([16, 1]))

for _ in range(800):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.tanh(x @ first) @ second - y) ** 2)
    slopes = tape.gradient(loss, [first, second])
    first.assign_sub(0.1 * slopes[0])
    second.assign_sub(0.1 * slopes[1])
