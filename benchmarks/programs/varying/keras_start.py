"""A classifier whose data is seeded, and whose starting weights are not."""

import hashlib

import keras
import numpy as np

rng = np.random.default_rng(0)
features = rng.standard_normal((256, 10), "float32")
labels = (features[:, 0] > features[:, 1]).astype("float32")

model = keras.Sequential(
    [keras.Input((10,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(1, "sigmoid")]
)
model.compile("adam", "binary_crossentropy")
model.fit(features, labels, epochs=3, verbose=2)
print("result", hashlib.sha1(model.predict(features, verbose=0).tobytes()).hexdigest())
