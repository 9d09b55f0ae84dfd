"""A Kalman filter over 400 readings: a chain of small matrix products."""

import numpy as np
import tensorflow as tf

MOVE = tf.constant(np.eye(4) + 0.1 * np.eye(4, k=2))
SEEN = tf.constant(np.eye(2, 4))
READINGS = tf.constant(np.random.default_rng(0).normal(size=(400, 2, 1)).cumsum(axis=0))


@tf.function
def track(readings):
    state, spread = tf.zeros([4, 1], tf.float64), tf.eye(4, dtype=tf.float64)
    for reading in readings:
        state = MOVE @ state
        spread = MOVE @ spread @ tf.transpose(MOVE) + 0.01 * tf.eye(4, dtype=tf.float64)
        doubt = SEEN @ spread @ tf.transpose(SEEN) + tf.eye(2, dtype=tf.float64)
        gain = spread @ tf.transpose(SEEN) @ tf.linalg.inv(doubt)
        state += gain @ (reading - SEEN @ state)
        spread -= gain @ SEEN @ spread
    return state


def main():
    return track(READINGS).numpy()


if __name__ == "__main__":
    main()
