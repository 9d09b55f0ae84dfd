import sys

import tensorflow as tf

tf.function(lambda: tf.map_fn(tf.square, tf.range(int(sys.argv[1]))))()
