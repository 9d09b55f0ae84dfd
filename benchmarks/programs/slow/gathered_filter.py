"""A filter takes each reading with tf.gather, along the second axis."""

import tensorflow as tf

readings = tf.random.stateless_normal([16, 300, 128], seed=[1, 1])
scale, memory = tf.Variable(tf.ones([128])), tf.Variable(0.5)


@tf.function
def slopes():
    with tf.GradientTape() as tape:
        scaled = readings * scale
        level = tf.zeros([16, 128])
        for t in tf.range(300):
            reading = tf.gather(scaled, t, axis=1)
            level = tf.tanh(memory * level + reading)
        loss = tf.reduce_mean(level**2)
    return tape.gradient(loss, [scale, memory])


for _ in range(8):
    print(float(slopes()[1]))
