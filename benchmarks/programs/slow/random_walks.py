"""A tf.while_loop keeps its paths in a tensor that grows by a column."""

import tensorflow as tf

WALKERS, STEPS = 2000, 600


def extend(t, place, paths):
    place = 0.99 * place + 0.1
    paths = tf.concat([paths, place[:, None]], axis=1)
    return t + 1, place, paths


@tf.function
def walk(place):
    first = (0, place, tf.zeros([WALKERS, 0]))
    shapes = (tf.TensorShape([]), place.shape, tf.TensorShape([WALKERS, None]))
    paths = tf.while_loop(lambda t, *_: t < STEPS, extend, first, shapes)[2]
    return tf.reduce_mean(paths)


print([float(walk(tf.fill([WALKERS], float(start)))) for start in range(8)][-1])
