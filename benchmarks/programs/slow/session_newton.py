"""A TF1 graph with a copy of each of Newton's steps."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
squares = tf.placeholder(tf.float32, [None])


def better(root):
    return 0.5 * (root + squares / tf.maximum(root, 1e-6))


roots = squares
for _ in range(700):
    roots = better(roots)
with tf.Session() as session:
    for number in range(2, 6):
        print(session.run(roots, {squares: [number]}))
