"""XLA compiles again for each length, though the signature lets any length in."""

import numpy as np
import tensorflow as tf


@tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None, 16], tf.float32)])
def energy(rows):
    return tf.reduce_sum(tf.nn.softplus(tf.matmul(rows, rows, transpose_b=True)))


data = np.random.default_rng(0).normal(size=(80, 16)).astype("float32")
for count in range(10, 50):
    value = energy(data[:count])
print(float(value))
