"""Each query's nearest point, one query at a time, in a Session."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
rng = np.random.default_rng(0)
points = tf.constant(rng.normal(size=(500, 32)), tf.float32)
queries = tf.placeholder(tf.float32, [600, 32])
nearest = tf.map_fn(lambda q: tf.reduce_max(tf.linalg.matvec(points, q)), queries)
session = tf.Session()
batch = rng.normal(size=(600, 32)).astype("float32")


def main():
    return session.run(nearest, {queries: batch})


if __name__ == "__main__":
    main()
