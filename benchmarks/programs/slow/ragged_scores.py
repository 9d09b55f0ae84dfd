"""Scores sentences of every length."""

import numpy as np
import tensorflow as tf

table = tf.random.stateless_normal([500, 32], seed=[1, 1])


@tf.function
def score(words):
    vectors = tf.gather(table, words)
    weights = tf.nn.softmax(tf.matmul(vectors, vectors, transpose_b=True))
    return tf.reduce_mean(tf.matmul(weights, vectors))


rng = np.random.default_rng(0)
total = 0.0
for length in range(5, 105):
    total += float(score(rng.integers(0, 500, length)))
print(total)
