"""Loops that compute rather than wait. What they gain depends on the machine."""

import hashlib
import threading

import numpy as np
import tensorflow as tf
from services import wait

BLOCK = bytes(3_000_000)
one_at_a_time = threading.Lock()


def _random(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)


def eigenvalues():
    return tf.map_fn(lambda m: tf.linalg.eigvalsh(m + tf.transpose(m)), _random(16, 160, 160))


def large_products():
    def body(matrix):
        product = tf.matmul(matrix, matrix)  # blamed
        return product[0, 0]

    return tf.map_fn(body, _random(5, 700, 700))


def _collatz(start):
    steps = 0
    for number in range(int(start) + 1, int(start) + 600):
        while number > 1:
            number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
    return np.int32(steps)


def python_arithmetic():
    def body(start):
        return tf.numpy_function(_collatz, [start], tf.int32, stateful=False)  # blamed

    return tf.map_fn(body, tf.range(12))


def hashes_without_the_lock():
    def digest(item):
        return np.int32(hashlib.sha512(BLOCK).digest()[item])

    return tf.map_fn(lambda x: tf.numpy_function(digest, [x], tf.int32, False), tf.range(12))


def takes_its_own_lock():
    def guarded(item):
        with one_at_a_time:
            return wait(0.004)(item)

    return tf.map_fn(lambda x: tf.numpy_function(guarded, [x], tf.float32, False), tf.range(12.0))


def tiny_steps(n=400):
    return tf.map_fn(lambda x: x * x + 1, tf.range(float(n)))


def tiny_steps_vectorised(n=400):
    return tf.vectorized_map(lambda x: x * x + 1, tf.range(float(n)))


def tiny_carried_steps():
    return tf.foldl(lambda total, x: 0.5 * total + x, tf.range(400.0))


def stateful_python_arithmetic():
    return tf.map_fn(lambda start: tf.numpy_function(_collatz, [start], tf.int32), tf.range(12))


@tf.function(jit_compile=True)
def tiny_carried_steps_compiled():
    return tiny_carried_steps()


def tiny_steps_that_print():
    for step in tf.range(400):
        if step < 0:
            tf.print(step)
    return tf.constant(0)
