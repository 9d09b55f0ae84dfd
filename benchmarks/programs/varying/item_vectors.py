"""One scatter adds many updates to the same rows, on several threads."""

import hashlib

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
vectors = tf.Variable(tf.zeros((300, 24)))


@tf.function
def absorb(items, contexts):
    vectors.scatter_add(tf.IndexedSlices(tf.tanh(contexts), items))


for _ in range(60):
    absorb(rng.integers(0, 300, 10_000), rng.standard_normal((10_000, 24), "float32"))
print("result", hashlib.sha1(vectors.numpy().tobytes()).hexdigest())
