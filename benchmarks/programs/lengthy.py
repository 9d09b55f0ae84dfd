"""Loops that are long, slow or hold much data. Each is a tf.function that needs no argument."""

import numpy as np
import tensorflow as tf


@tf.function(autograph=False)
def sampler() -> tf.Tensor:
    """Hamiltonian Monte Carlo on a logistic regression."""
    import tensorflow_probability as tfp

    data = tf.random.stateless_normal([2000, 20], [1, 2])
    labels = tf.cast(data[:, 0] > 0, tf.float32)

    def log_density(weights: tf.Tensor) -> tf.Tensor:
        logits = tf.linalg.matvec(data, weights)
        loss = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
        return -tf.reduce_sum(loss) - tf.reduce_sum(weights**2) / 2

    kernel = tfp.mcmc.HamiltonianMonteCarlo(log_density, step_size=0.02, num_leapfrog_steps=8)
    return tfp.mcmc.sample_chain(
        1000, tf.zeros([20]), kernel=kernel, num_burnin_steps=200, trace_fn=None, seed=[3, 4]
    )


@tf.function(autograph=False)
def ode() -> tf.Tensor:
    """Predators and prey, with an adaptive step."""
    import tensorflow_probability as tfp

    def change(_: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        prey, predators = state[0], state[1]
        return tf.stack([prey * (1.5 - predators), predators * (prey - 3.0)])

    solver = tfp.math.ode.DormandPrince(rtol=1e-5, atol=1e-7)
    return solver.solve(change, 0.0, tf.constant([1.0, 1.0]), tf.linspace(1.0, 30.0, 30)).states


@tf.function
def powers(n: int = 1_000_000) -> tf.Tensor:
    return tf.map_fn(lambda x: x**5, tf.range(n, dtype=tf.float64), parallel_iterations=48)


@tf.function
def compounding(n: int = 1_000_000) -> tf.Tensor:
    """It carries one number, so its own memory is the same at any length."""
    return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, 0.999 * x + 1), [0, 0.0])[1]


@tf.function
def slow() -> tf.Tensor:
    """Some 20 s in few, heavy iterations."""

    def spread(seed: tf.Tensor) -> tf.Tensor:
        matrix = tf.random.stateless_normal([700, 700], [seed, 0])
        return tf.linalg.svd(matrix, compute_uv=False)[0]

    return tf.map_fn(spread, tf.range(400), fn_output_signature=tf.float32)


@tf.function
def lookups() -> tf.Tensor:
    """A table of 300 MB becomes a constant of the graph."""
    table = tf.constant(np.random.default_rng(0).random((3000, 25_000), np.float32))
    return tf.map_fn(
        lambda k: tf.sort(table[60 * k])[100], tf.range(50), fn_output_signature=tf.float32
    )
