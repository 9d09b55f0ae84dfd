"""A hand-written training loop around a subclassed model, which logs and never ends by itself."""

import itertools
import sys

import keras
import numpy as np
import tensorflow as tf


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.recurrent = keras.layers.GRU(128)
        self.head = keras.layers.Dense(1)

    def call(self, x):
        return self.head(self.recurrent(x))


model, optimiser = Tagger(), keras.optimizers.SGD(0.01)
writer = tf.summary.create_file_writer("logs")


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    optimiser.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    with writer.as_default():
        tf.summary.write("loss", loss, step=tf.cast(optimiser.iterations, tf.int64))
    return loss


rng = np.random.default_rng(0)
try:
    for _ in itertools.count():
        batch = rng.normal(size=(64, 20, 64)).astype("float32")
        train_step(batch, batch[:, -1, :1])
finally:
    print("saving a checkpoint", file=sys.stderr)
