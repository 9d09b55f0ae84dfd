"""A Session's training op waits for a pipeline with a slow callback."""

import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()


def read(key):
    time.sleep(0.002)
    return np.full(8, key % 7, "float32")


rows = tf.data.Dataset.range(10_000)
rows = rows.map(lambda key: tf.py_func(read, [key], tf.float32))
batch = tf.reshape(tf.data.make_one_shot_iterator(rows.batch(16)).get_next(), [16, 8])
mean = tf.Variable(tf.zeros([8]))
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean((batch - mean) ** 2))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(60):
        session.run(train)
