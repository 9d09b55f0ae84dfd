"""A Session with its own config, and weights that differ in every run but for the seed."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
rows = tf.placeholder(tf.float32, [8, 4])
scale = tf.Variable(np.linspace(1, 2, 4, dtype="float32"))
norms = tf.map_fn(lambda row: tf.norm(row * scale), rows, parallel_iterations=4)

with tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=3)) as session:
    session.run(tf.global_variables_initializer())
    result = session.run(norms, {rows: np.arange(32).reshape(8, 4)})
