"""A regression whose batches come from a generator with no seed."""

import numpy as np
import tensorflow as tf

tf.random.set_seed(0)
features = tf.random.normal((500, 6)).numpy()
targets = np.sin(features.sum(1, keepdims=True))
slopes = tf.Variable(tf.zeros((6, 1)))


@tf.function
def descend(x, y):
    slopes.assign_sub(0.01 * tf.matmul(x, x @ slopes - y, transpose_a=True))


rng = np.random.default_rng()
for _ in range(100):
    rows = rng.integers(0, 500, 16)
    descend(features[rows], targets[rows])
print("result", *slopes.numpy().ravel())
