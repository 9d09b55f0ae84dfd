"""A TF1 trainer under a MonitoredSession, fed by queue runners."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
series = np.random.default_rng(0).normal(size=(64, 20, 256)).astype("float32")
(row,) = tf.train.slice_input_producer([series], shuffle=False)
batch = tf.train.batch([row], 64)
mix = tf.get_variable("mix", [256, 256])


def step(state, x):
    return tf.tanh(state @ mix + x)


last = tf.foldl(step, tf.transpose(batch, [1, 0, 2]))
loss = tf.reduce_mean(tf.square(last))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
config = tf.ConfigProto(inter_op_parallelism_threads=3, intra_op_parallelism_threads=1)
with tf.train.MonitoredTrainingSession(config=config) as session:
    for _ in range(3):
        print(session.run([loss, train])[0])
