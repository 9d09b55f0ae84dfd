"""Keras reads batches from a PyDataset that waits for a disk."""

import time

import keras
import numpy as np


class Scans(keras.utils.PyDataset):
    def __len__(self):
        return 80

    def __getitem__(self, index):
        time.sleep(0.03)
        rows = np.random.default_rng(index).normal(size=(32, 12)).astype("float32")
        return rows, rows[:, :1]


model = keras.Sequential([keras.Input((12,)), keras.layers.Dense(8), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(Scans(), epochs=1, verbose=0)
