"""A loop that takes about 100 ms at every setting: each page names the next."""

import time

import numpy as np
import tensorflow as tf


def _next_page(page: np.int32) -> np.int32:
    time.sleep(0.0095)
    return np.int32(page + 1)


@tf.function
def main() -> tf.Tensor:
    def body(page: tf.Tensor) -> list[tf.Tensor]:
        return [tf.reshape(tf.numpy_function(_next_page, [page], tf.int32, stateful=False), [])]

    return tf.while_loop(lambda page: page < 10, body, [tf.constant(0)])[0]
