"""A seeded tf.data pipeline that adds noise to its images, before and after its race is cured."""

import tensorflow as tf

IMAGES = tf.random.stateless_uniform([64, 32, 32], seed=[0, 0])
LABELS = tf.range(64) % 10


def before():
    def add_noise(image, label):
        return image + tf.random.normal(image.shape, stddev=0.1), label

    tf.random.set_seed(7)
    samples = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    return samples.map(add_noise, num_parallel_calls=4).batch(8)


def after():
    def add_noise(index, sample):
        image, label = sample
        return image + tf.random.stateless_normal(image.shape, [7, index], stddev=0.1), label

    samples = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS))
    return samples.enumerate().map(add_noise, num_parallel_calls=4).batch(8)
