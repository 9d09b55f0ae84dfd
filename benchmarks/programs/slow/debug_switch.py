"""A setting for debugging was left in."""

import keras
import numpy as np

rows = np.random.default_rng(0).normal(size=(4096, 8)).astype("float32")
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse", run_eagerly=True)
model.fit(rows, rows[:, :1], epochs=1, verbose=0)
