"""A TF1 loop appends each frame to all the earlier ones."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
start = tf.placeholder(tf.float32, [32, 32])


def fade(t, frame, film):
    frame = 0.98 * frame + 0.01
    return t + 1, frame, tf.concat([film, [frame]], 0)


first = (tf.constant(0), start, tf.zeros([0, 32, 32]))
shapes = (tf.TensorShape([]), start.shape, tf.TensorShape([None, 32, 32]))
film = tf.while_loop(lambda t, *_: t < 900, fade, first, shapes)[2]
brightness = tf.reduce_mean(film)
with tf.Session() as session:
    for level in range(10):
        print(session.run(brightness, {start: np.full((32, 32), level)}))
