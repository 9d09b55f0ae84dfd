"""Maps over rows with no tf.function in sight."""

import tensorflow as tf

with open("runs.txt", "a") as log:
    print("ran", file=log)
print(tf.map_fn(lambda row: tf.reduce_sum(row), tf.ones([5, 3])))
