"""A Keras layer, whose loop is the library's."""

import keras
import tensorflow as tf

_LAYER = keras.layers.GRU(128, use_cudnn=False)
_LAYER.build((32, 120, 64))


def reader() -> tf.Tensor:
    return _LAYER(tf.random.stateless_normal((32, 120, 64), seed=[1, 2]))
