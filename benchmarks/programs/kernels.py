"""Loops that are bound by the CPU, for the benchmark of the prediction."""

import zlib

import numpy as np
import tensorflow as tf

TEXT = np.random.default_rng(0).integers(0, 16, 200_000, np.uint8).tobytes()


def _normal(*shape: int) -> tf.Tensor:
    with tf.init_scope():
        return tf.random.stateless_normal(shape, seed=[3, 4])


def convolutions() -> tf.Tensor:
    """A small network on one image at a time."""
    first, second = _normal(3, 3, 3, 16), _normal(3, 3, 16, 32)

    def features(image: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(tf.nn.conv2d(image[None], first, 1, "SAME"))
        hidden = tf.nn.max_pool2d(hidden, 2, 2, "SAME")
        return tf.reduce_mean(tf.nn.conv2d(hidden, second, 1, "SAME"), [0, 1, 2])

    return tf.map_fn(features, _normal(48, 128, 128, 3))


def medians() -> tf.Tensor:
    return tf.map_fn(lambda row: tf.sort(row)[10_000], _normal(40, 20_000))


def spectrograms() -> tf.Tensor:
    def loudness(sound: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.abs(tf.signal.stft(sound, 512, 128)), 0)

    return tf.map_fn(loudness, _normal(40, 32_000))


def regressions() -> tf.Tensor:
    """A product that the intra-op pool shares out, and then a solve on one core."""

    def fit(data: tf.Tensor) -> tf.Tensor:
        gram = tf.matmul(data, data, transpose_a=True) + tf.eye(256)
        return tf.linalg.solve(gram, tf.ones([256, 1]))

    return tf.map_fn(fit, _normal(32, 1024, 256))


def jacobian() -> tf.Tensor:
    point, weights = _normal(4, 64), [_normal(64, 512), _normal(512, 512), _normal(512, 64)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(point)
        value = point
        for layer in weights:
            value = tf.tanh(value @ layer / 20)
    return tape.jacobian(value, point, experimental_use_pfor=False)


def compressions() -> tf.Tensor:
    """A callback that computes without the GIL."""

    def packed(start: np.ndarray) -> np.int32:
        return np.int32(len(zlib.compress(TEXT[start:])))

    return tf.map_fn(lambda k: tf.numpy_function(packed, [k], tf.int32, False), tf.range(16))
