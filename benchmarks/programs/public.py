"""Public TensorFlow and Keras functions that hold a loop. `main` calls one of them."""

import functools

import keras
import numpy as np
import tensorflow as tf


def numbers(*shape):
    return tf.constant(np.random.default_rng(0).uniform(0.1, 1, shape), tf.float32)


def slope(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(tf.abs(function(x)))
    return tape.gradient(total, x)


@functools.cache
def layer(name):
    layers = keras.layers
    made = {
        "lstm": lambda: layers.LSTM(4, use_cudnn=False),
        "gru": lambda: layers.GRU(4, use_cudnn=False, dropout=0.3, recurrent_dropout=0.3, seed=1),
        "simple": lambda: layers.SimpleRNN(4, stateful=True),
        "both_ways": lambda: layers.Bidirectional(layers.LSTM(3, use_cudnn=False)),
        "stacked": lambda: layers.RNN([layers.GRUCell(3), layers.LSTMCell(3)]),
        "conv": lambda: layers.ConvLSTM1D(2, 2),
    }
    with tf.init_scope():
        built = made[name]()
        built.build((2, 5, 3, 1) if name == "conv" else (2, 5, 3))
    return built


def ctc(logits):
    labels = tf.constant([[1, 2], [3, 1]])
    return tf.nn.ctc_loss(labels, logits, [2, 2], [6, 6], blank_index=0)


def jacobian(batched):
    x = numbers(3, 2)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.tanh(x @ numbers(2, 2))
    return (tape.batch_jacobian if batched else tape.jacobian)(y, x, experimental_use_pfor=False)


def conjugate_gradient():
    operator = tf.linalg.LinearOperatorDiag(numbers(4), is_positive_definite=True)
    return tf.linalg.experimental.conjugate_gradient(operator, numbers(4)).x


CASES = {
    "expm": lambda: tf.linalg.expm(9 * numbers(3, 3)),
    "expm_gradient": lambda: slope(tf.linalg.expm, 9 * numbers(3, 3)),
    "eigh_tridiagonal": lambda: tf.linalg.eigh_tridiagonal(numbers(5), numbers(4)),
    "eigh_tridiagonal_vectors": lambda: tf.linalg.eigh_tridiagonal(numbers(5), numbers(4), False),
    "conjugate_gradient": conjugate_gradient,
    "non_max_suppression_padded": lambda: tf.image.non_max_suppression_padded(
        numbers(2, 8, 4), numbers(2, 8), 3, pad_to_max_output_size=True, tile_size=4
    ),
    "mapped_random_jpeg_quality": lambda: tf.map_fn(
        lambda image: tf.image.random_jpeg_quality(image, 20, 90, seed=1), numbers(3, 8, 8, 3)
    ),
    "mapped_random_crop": lambda: tf.map_fn(
        lambda image: tf.image.random_crop(image, [4, 4, 3], seed=1), numbers(3, 8, 8, 3)
    ),
    "ctc_loss": lambda: ctc(numbers(6, 2, 4)),
    "ctc_loss_gradient": lambda: slope(ctc, numbers(6, 2, 4)),
    "ctc_unique_labels": lambda: tf.nn.ctc_unique_labels([[1, 2, 2], [3, 1, 3]]),
    "mapped_stft": lambda: tf.map_fn(lambda x: tf.abs(tf.signal.stft(x, 8, 4)), numbers(3, 32)),
    "mapped_mdct_gradient": lambda: slope(
        lambda x: tf.map_fn(lambda row: tf.signal.mdct(row, 8), x), numbers(3, 32)
    ),
    "vectorized_fft_fallback": lambda: tf.vectorized_map(
        lambda x: tf.signal.dct(tf.sort(x)) + tf.unique(x)[0][0], numbers(3, 8)
    ),
    "scan_gradient": lambda: slope(lambda x: tf.scan(tf.multiply, x), numbers(5)),
    "foldr": lambda: tf.foldr(tf.subtract, numbers(5)),
    "ragged_map_fn": lambda: tf.map_fn(tf.sqrt, tf.ragged.constant([[1.0], [2.0, 3.0]])),
    "jacobian": lambda: jacobian(False),
    "batch_jacobian": lambda: jacobian(True),
    "hessians": lambda: tf.hessians(tf.reduce_sum((x := numbers(3)) ** 3), x),
    "lstm": lambda: layer("lstm")(numbers(2, 5, 3)),
    "lstm_gradient": lambda: slope(layer("lstm"), numbers(2, 5, 3)),
    "gru_with_dropout": lambda: layer("gru")(numbers(2, 5, 3), training=True),
    "gru_gradient": lambda: slope(lambda x: layer("gru")(x, training=True), numbers(2, 5, 3)),
    "stateful_simple_rnn": lambda: layer("simple")(numbers(2, 5, 3)),
    "bidirectional": lambda: layer("both_ways")(numbers(2, 5, 3)),
    "stacked_cells": lambda: layer("stacked")(numbers(2, 5, 3)),
    "conv_lstm": lambda: layer("conv")(numbers(2, 5, 3, 1)),
    "keras_ctc_decode": lambda: keras.ops.ctc_decode(numbers(2, 6, 4), [6, 6]),
    "keras_fori_loop": lambda: keras.ops.fori_loop(0, 4, lambda i, x: x * 2, numbers(2)),
}


@tf.function
def main(case):
    return CASES[case]()
