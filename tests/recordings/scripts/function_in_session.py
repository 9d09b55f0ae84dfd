"""A Session that calls a tf.function with a loop."""

import numpy as np
import tensorflow as tf

tf.compat.v1.disable_eager_execution()
mix = tf.Variable(tf.random.stateless_normal([256, 256], [0, 1]) / 20)


@tf.function
def settle(state):
    for _ in tf.range(20):
        state = tf.tanh(state @ mix)
    return state


start = tf.compat.v1.placeholder(tf.float32, [None, 256])
energy = tf.reduce_sum(settle(tf.exp(start * 2 + 1))) * 3
with tf.compat.v1.Session() as session:
    session.run(mix.initializer)
    print(session.run(energy, {start: np.ones((128, 256))}))
