"""Samples the mean of some measurements with TensorFlow Probability."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

rng = np.random.default_rng(0)
features = tf.constant(rng.normal(size=(4000, 200)), tf.float32)
observed = tf.constant(rng.normal(size=(4000, 16)), tf.float32)


def log_density(weights):
    misfit = features @ weights - observed
    return -0.5 * tf.reduce_sum(tf.square(misfit), 0) - 0.5 * tf.reduce_sum(tf.square(weights), 0)


@tf.function(autograph=False)
def draw(start):
    kernel = tfp.mcmc.HamiltonianMonteCarlo(
        lambda chains: log_density(tf.transpose(chains)), step_size=0.005, num_leapfrog_steps=3
    )
    return tfp.mcmc.sample_chain(12, start, kernel=kernel, trace_fn=None, seed=(1, 2))


print(float(tf.reduce_mean(draw(tf.zeros([16, 200])))))
