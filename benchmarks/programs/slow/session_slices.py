"""A TF1 recurrence slices its projected input in each iteration."""

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
words = tf.random.stateless_normal([300, 24, 8], seed=[1, 1])
projected = tf.tensordot(words, tf.Variable(0.1 * tf.ones([8, 96])), 1)
mix = tf.Variable(0.5 * tf.eye(96))


def read(t, state):
    word = projected[t]
    return t + 1, tf.tanh(word + tf.matmul(state, mix))


state = tf.while_loop(lambda t, _: t < 300, read, (0, tf.zeros([24, 96])))[1]
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(state**2))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(16):
        session.run(train)
