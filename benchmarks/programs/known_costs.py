"""Steps whose parts the script times itself. It prints the mean of each, without the first step.

Run it as `known_costs.py SHAPE`.
"""

import collections
import contextlib
import json
import sys
import time

import numpy as np
import tensorflow as tf

STEPS = 100
spent = collections.defaultdict(list)


@contextlib.contextmanager
def timing(kind):
    start = time.perf_counter()
    yield
    spent[kind].append(time.perf_counter() - start)


def compute(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(200))


def fetch(key):
    time.sleep(0.008)
    return np.full((4, 4), key, "float32")


def rows():
    keys = tf.data.Dataset.range(STEPS)
    return keys.map(lambda key: tf.numpy_function(fetch, [key], tf.float32))


def power(x):
    for _ in range(6):
        x = tf.tanh(x @ x)
    return x


def mixed():
    square, graphed, batches = tf.eye(350), tf.function(power), iter(rows())
    for _ in range(STEPS):
        with timing("input"):
            row = next(batches)
        with timing("graph"):
            graphed(square)
        with timing("eager"):
            for _ in range(100):
                row = tf.tanh(row) + 1.0
        with timing("python"):
            compute(0.008)


def short_steps():
    x = tf.ones([4, 4])
    for _ in range(30 * STEPS):
        with timing("eager"):
            for _ in range(10):
                x = tf.tanh(x) + 1.0
        with timing("python"):
            compute(0.0005)


def retraced():
    scaled = tf.function(lambda x, scale: power(x) * scale)
    for step in range(STEPS):
        with timing("tracing"):  # running its graph takes next to no time
            scaled(tf.eye(2), step / 2)
        with timing("python"):
            time.sleep(0.01)


def compiled():
    any_length = [tf.TensorSpec([None], tf.float32)]
    total = tf.function(lambda x: tf.reduce_sum(tf.tanh(x)), any_length, jit_compile=True)
    for step in range(STEPS // 2):
        with timing("compiling"):
            total(np.ones(step + 1, "float32"))
        with timing("python"):
            compute(0.02)


def session():
    tf.compat.v1.disable_eager_execution()
    square = tf.compat.v1.placeholder(tf.float32, [350, 350])
    result = power(square)
    with tf.compat.v1.Session() as running:
        for _ in range(STEPS):
            with timing("python"):
                compute(0.006)
                fed = np.eye(350, dtype="float32")
            with timing("graph"):
                running.run(result, {square: fed})


def fit():
    """Only its callback can be timed from outside Keras."""

    def report(batch, logs):
        with timing("python"):
            time.sleep(0.03)

    model = tf.keras.Sequential([tf.keras.Input((256,)), tf.keras.layers.Dense(256)])
    model.compile("sgd", "mse")
    data = np.ones((64 * STEPS, 256), "float32")
    callback = tf.keras.callbacks.LambdaCallback(on_train_batch_end=report)
    model.fit(data, data, batch_size=64, callbacks=[callback], verbose=0)


globals()[sys.argv[1]]()
print("PARTS", json.dumps({kind: float(np.mean(times[1:])) for kind, times in spent.items()}))
