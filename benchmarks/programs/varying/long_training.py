"""About five seconds of steps, from starting weights that NumPy draws with no seed."""

import hashlib

import numpy as np
import tensorflow as tf

inputs = tf.random.stateless_normal((512, 256), [0, 1])
weights = tf.Variable(np.random.normal(0, 0.05, (256, 256)).astype("float32"))


@tf.function
def train(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ weights) @ weights - x))
    weights.assign_sub(0.1 * tape.gradient(loss, weights))


for _ in range(2500):
    train(inputs)
print("result", hashlib.sha1(weights.numpy().tobytes()).hexdigest())
