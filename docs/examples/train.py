"""Learns whether a made-up review has more high word ids than low ones."""

import argparse

import keras
import numpy as np

WORDS, LENGTH = 5000, 150

parser = argparse.ArgumentParser()
parser.add_argument("--reviews", type=int, default=128)
parser.add_argument("--epochs", type=int, default=10)
options = parser.parse_args()

reviews = np.random.default_rng(1).integers(1, WORDS, (options.reviews, LENGTH))
liked = (reviews > WORDS / 2).mean(axis=1) > 0.5
model = keras.Sequential()
model.add(keras.layers.Embedding(WORDS, 64))
model.add(keras.layers.LSTM(128))
model.add(keras.layers.Dense(1, activation="sigmoid"))
model.compile(optimizer="adam", loss="binary_crossentropy")
model.fit(reviews, liked, batch_size=32, epochs=options.epochs, verbose=2)
