"""Words are numbered in the order of a set."""

import tensorflow as tf

TEXT = "the ferry leaves at noon and the last train leaves the old harbour long before dusk"

words = TEXT.split()
ids = {word: number for number, word in enumerate(set(words))}
table = tf.random.stateless_normal((len(ids), 4), [0, 1])


@tf.function
def encode(window):
    return tf.reduce_mean(tf.gather(table, window))


windows = (words[start : start + 4] for start in range(len(words) - 3))
print("result", *(float(encode(tf.constant([ids[word] for word in some]))) for some in windows))
