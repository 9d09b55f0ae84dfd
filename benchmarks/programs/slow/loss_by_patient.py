"""The loss of each patient's few rows, one `evaluate` each."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(1)])
model.compile("sgd", "mae")
patients = np.random.default_rng(0).normal(size=(50, 6, 5)).astype("float32")
losses = [model.evaluate(rows, rows[:, :1], verbose=0) for rows in patients]
print(max(losses))
