"""Which of its 200 inputs does a classifier's answer rest on? By integrated gradients."""

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
hidden = [keras.layers.Dense(256, "tanh") for _ in range(3)]
classifier = keras.Sequential([keras.Input((200,)), *hidden, keras.layers.Dense(10)])
sample = tf.constant(np.random.default_rng(0).normal(size=200), tf.float32)


@tf.function
def attribute(x):
    def gradient_at(fraction):
        point = fraction * x
        with tf.GradientTape() as tape:
            tape.watch(point)
            score = classifier(point[None])[0, 3]
        return tape.gradient(score, point)

    gradients = tf.map_fn(gradient_at, tf.linspace(0.0, 1.0, 300), parallel_iterations=32)
    return x * tf.reduce_mean(gradients, axis=0)


def main():
    return np.argsort(-np.abs(attribute(sample)))[:5]


if __name__ == "__main__":
    print("The five inputs that matter most:", main())
