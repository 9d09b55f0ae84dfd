"""An eager training step that differentiates through a tf.function with a loop."""

import tensorflow as tf

weights = tf.Variable(tf.random.stateless_normal([256, 256], [0, 1]) * 0.05)


@tf.function
def unroll(state):
    for _ in tf.range(20):
        state = tf.tanh(state @ weights)
    return state


for _ in range(3):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(unroll(tf.ones([128, 256])))
    weights.assign_sub(1e-4 * tape.gradient(loss, weights))
print(float(loss))
