"""A Jacobian by rows, a map_fn and an AutoGraph loop, in one function."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
weights = tf.Variable(rng.normal(size=(6, 5)).astype("float32"))
calls = tf.Variable(0.0)


@tf.function
def analyse(x):
    for _ in tf.range(3):
        x = tf.tanh(x)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.sin(x @ weights)
    rows = tape.jacobian(y, x, experimental_use_pfor=False)
    calls.assign_add(1.0)
    return tf.map_fn(lambda row: tf.reduce_sum(row * row), rows, fn_output_signature=tf.float32)


result = analyse(tf.constant(rng.normal(size=(4, 6)), tf.float32)).numpy()
