"""A helper builds its ops again whenever it is called."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
rows = np.random.default_rng(0).normal(size=(64, 10)).astype("float32")
x = tf.placeholder(tf.float32, [None, 10])
logits = tf.matmul(x, tf.Variable(tf.ones([10, 4])))
best = tf.argmax(logits, 1)


def classify(session, batch):
    guesses = tf.argmax(tf.nn.softmax(logits), 1)
    return session.run(guesses, {x: batch})


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    counts = [classify(session, rows).sum() for _ in range(200)]
print(counts[-1])
