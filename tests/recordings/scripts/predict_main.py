"""Loads nothing and predicts, from a plain main function."""

import keras
import numpy as np


def main(rows=64):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((20, 64), name="tokens")
    state = keras.layers.SimpleRNN(384)(tokens)
    model = keras.Model(tokens, keras.layers.Dense(2)(state))
    return model.predict(np.ones((rows, 20, 64), "float32"), batch_size=rows, verbose=0)


if __name__ == "__main__":
    print(main().shape)
