"""A tf.function takes several batches from an iterator, whose map is heavy."""

import tensorflow as tf

basis = tf.random.stateless_normal([300, 300], seed=[1, 1])
total = tf.Variable(0.0)


def whiten(number):
    return tf.linalg.svd(basis + tf.cast(number, tf.float32), compute_uv=False)


spectra = tf.data.Dataset.range(4).repeat().map(whiten)


@tf.function
def take(iterator):
    for _ in tf.range(4):
        total.assign_add(tf.reduce_mean(next(iterator)))


iterator = iter(spectra)
for _ in range(50):
    take(iterator)
