"""A custom loop takes its batches from a generator that parses text."""

import numpy as np
import tensorflow as tf

lines = [",".join(map(str, row)) for row in np.random.default_rng(0).normal(size=(512, 40))]
weights = tf.Variable(tf.zeros([40, 1]))


def batches(count):
    for _ in range(count):
        yield np.array([[float(cell) for cell in line.split(",")] for line in lines], "float32")


@tf.function
def update(rows):
    error = tf.matmul(rows, weights) - rows[:, :1]
    weights.assign_sub(1e-3 * tf.matmul(rows, error, transpose_a=True))


source = batches(250)
for batch in source:
    update(batch)
