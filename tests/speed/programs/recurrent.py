"""Loops that a library builds."""

import keras
import tensorflow as tf

layer = keras.layers.SimpleRNN(768)
layer.build((64, 16, 8))


@tf.function
def main():
    sequences = tf.random.stateless_normal((64, 16, 8), [1, 2])
    return layer(sequences)  # blamed


@tf.function
def gradient():
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(layer(tf.ones((64, 16, 8))))  # blamed
    return tape.gradient(loss, layer.trainable_variables)
