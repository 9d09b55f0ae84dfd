"""One training step of a Keras GRU."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(32, 120, 48)).astype("float32")
model = keras.Sequential([keras.Input((120, 48)), keras.layers.GRU(96), keras.layers.Dense(1)])
model.compile("adam", "mse")


def main():
    return model.train_on_batch(x, x[:, -1, :1])


if __name__ == "__main__":
    main()
