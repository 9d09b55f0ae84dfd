"""Each call gets a new object of settings."""

import tensorflow as tf


class Settings:
    def __init__(self, damping):
        self.damping = damping


class Spring:
    @tf.function
    def advance(self, state, settings):
        place, speed = tf.unstack(state)
        speed = settings.damping * speed - 0.1 * place
        return tf.stack([place + 0.1 * speed, speed])


spring, state, usual = Spring(), tf.ones([2, 64]), Settings(0.99)
for _ in range(120):
    state = spring.advance(state, settings=Settings(usual.damping))
print(float(tf.reduce_sum(state)))
