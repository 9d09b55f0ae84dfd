"""Two prints that can swap, although a control dependency seems to order them."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()

hello = tf.Print(tf.constant(1), [1], "hello:")
goodbye = tf.Print(tf.constant(2), [2], "goodbye:")
with tf.control_dependencies([hello]):
    done = tf.identity(goodbye)

with tf.Session() as session:
    session.run(done)
