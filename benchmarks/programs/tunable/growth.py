"""Logistic growth of 500 populations over 150 years: a call of about a millisecond."""

import tensorflow as tf

START = tf.linspace(0.01, 0.5, 500)


@tf.function
def grow(sizes):
    for _ in tf.range(150):
        sizes += 0.05 * sizes * (1 - sizes)
    return sizes


def main():
    return grow(START).numpy()


if __name__ == "__main__":
    main()
