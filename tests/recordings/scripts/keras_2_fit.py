"""Trains with Keras 2, which hands its step an iterator and keeps an LSTM as one op."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf

model = tf.keras.Sequential()
model.add(tf.keras.layers.LSTM(192))
model.add(tf.keras.layers.Dense(1))
model.compile("sgd", "mse")
series = np.random.default_rng(0).random((128, 10, 32), np.float32)
model.fit(series, series[:, 0, 0], batch_size=64, shuffle=False, verbose=0)
