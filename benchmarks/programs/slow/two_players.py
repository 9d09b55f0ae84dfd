"""A small GAN, whose two updates are plain functions under one that prints."""

import keras
import tensorflow as tf

maker = keras.Sequential([keras.Input((4,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(2)])
judge = keras.Sequential([keras.Input((2,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
optimisers = keras.optimizers.Adam(), keras.optimizers.Adam()


def train_judge(real):
    with tf.GradientTape() as tape:
        fake = maker(tf.random.normal([32, 4]))
        loss = tf.reduce_mean(tf.nn.softplus(judge(fake)) + tf.nn.softplus(-judge(real)))
    optimisers[0].apply(tape.gradient(loss, judge.trainable_weights), judge.trainable_weights)
    return loss


def train_maker():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.softplus(-judge(maker(tf.random.normal([32, 4])))))
    optimisers[1].apply(tape.gradient(loss, maker.trainable_weights), maker.trainable_weights)
    return loss


def play(real):
    return train_judge(real).numpy(), train_maker().numpy()


real = tf.random.normal([32, 2], mean=3)
history = [play(real) for _ in range(120)]
print(history[-1])
