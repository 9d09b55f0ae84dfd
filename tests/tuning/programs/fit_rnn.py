"""Keras builds both the loop and the tf.function."""

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(4, 6, 3)).astype("float32")
model = keras.Sequential([keras.Input((6, 3)), keras.layers.SimpleRNN(4), keras.layers.Dense(1)])
model.compile("sgd", "mse", jit_compile=False)
model.fit(x, x[:, -1, :1], batch_size=4, verbose=0)
result = model.get_weights()[0]
