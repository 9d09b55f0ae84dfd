"""A helper makes its tf.function anew in each call."""

import tensorflow as tf


def sharpen(image):
    @tf.function
    def unsharp(x):
        return 2 * x - tf.nn.avg_pool2d(x, 3, 1, "SAME")

    return unsharp(image)


images = tf.unstack(tf.random.stateless_uniform([100, 1, 32, 32, 3], seed=[1, 2]))
results = [sharpen(image) for image in images]
print(len(results))
