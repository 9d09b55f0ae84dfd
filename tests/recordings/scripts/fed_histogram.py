"""Keeps the last value seen in a TF1 variable, from a loop over a fed array."""

import argparse

import tensorflow.compat.v1 as tf

parser = argparse.ArgumentParser()
parser.add_argument("--count", type=int, required=True)
count = parser.parse_args().count

tf.disable_v2_behavior()
values, scale = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [])
latest = tf.Variable(0)
stored = tf.map_fn(lambda value: tf.assign(latest, value * scale) * 0, values)
with tf.control_dependencies([stored]):
    final = latest.read_value()
with tf.Session() as session:
    session.run(latest.initializer)
    session.run(final, {values: range(1, count + 1), scale: 10})
