"""A new training op for each learning rate."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
point = tf.Variable(tf.ones([50]))
loss = tf.reduce_sum(tf.square(point - 3))
rate = tf.placeholder_with_default(0.1, [])
descend = tf.train.GradientDescentOptimizer(rate).minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(1, 80):
        session.run(tf.train.GradientDescentOptimizer(0.1 / step).minimize(loss))
    print(session.run(loss))
