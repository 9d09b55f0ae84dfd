"""Loops that compute, in the shapes that users have. Each takes 10 to 200 ms a call."""

import tensorflow as tf


def _normal(*shape: int) -> tf.Tensor:
    return tf.random.stateless_normal(shape, seed=[1, 2])


def spectra() -> tf.Tensor:
    """Independent iterations, each of which keeps one core busy."""
    return tf.map_fn(lambda matrix: tf.linalg.svd(matrix, compute_uv=False), _normal(32, 128, 128))


def thumbnails() -> tf.Tensor:
    """Independent iterations that mostly move memory."""

    def shrink(image: tf.Tensor) -> tf.Tensor:
        vivid = tf.image.adjust_saturation(tf.sigmoid(image), 1.3)
        return tf.image.resize(vivid, [64, 64], antialias=True)

    return tf.map_fn(shrink, _normal(16, 224, 224, 3))


def recurrence() -> tf.Tensor:
    """A chain of products, which the intra-op pool shares out."""
    weights = _normal(256, 256) / 16
    return tf.scan(lambda state, x: tf.tanh(state @ weights + x), _normal(200, 32, 256))[-1]


def pendulums() -> tf.Tensor:
    """A long chain of small ops."""
    angle, speed = tf.linspace(0.1, 3.0, 512), tf.zeros([512])

    def step(i: tf.Tensor, angle: tf.Tensor, speed: tf.Tensor) -> list[tf.Tensor]:
        speed -= 0.001 * tf.sin(angle)
        return [i + 1, angle + 0.001 * speed, speed]

    return tf.while_loop(lambda i, *_: i < 2000, step, [0, angle, speed])[1]
