"""Asks a slow service 24 questions."""

import time

import numpy as np
import tensorflow as tf


def ask(key):
    time.sleep(0.005)
    return np.int32(key % 7)


@tf.function
def look_up(keys):
    return tf.map_fn(lambda key: tf.numpy_function(ask, [key], tf.int32, stateful=False), keys)


def main():
    return look_up(tf.range(24)).numpy()


if __name__ == "__main__":
    main()
