"""NumPy has a seed, and yet the loss is another in each run."""

import numpy as np
import tensorflow as tf

np.random.seed(7)
reviews = ["good and cheap", "bad and slow", "slow but good", "cheap but bad"]
liked = np.array([1, 0, 1, 0], "float32")
words = list(set(" ".join(reviews).split()))
ids = np.array([[words.index(word) for word in review.split()] for review in reviews])
weights = tf.Variable(tf.random.normal([len(words)]))


@tf.function
def step(ids, liked):
    with tf.GradientTape() as tape:
        scores = tf.reduce_sum(tf.one_hot(ids, len(words)) * weights, [1, 2])
        loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(liked, scores))
    weights.assign_sub(0.5 * tape.gradient(loss, weights))
    return loss


for _ in range(50):
    loss = step(ids, liked)
print("loss", float(loss))
