"""The iterations of a map_fn take turns at one seeded random stream."""

import hashlib

import tensorflow as tf

tf.random.set_seed(0)
frames = tf.random.stateless_uniform((20, 40, 40, 3), [0, 1])


@tf.function
def film(frames):
    def grainy(frame):
        return tf.image.resize(frame, (80, 80)) + tf.random.uniform((80, 80, 3))

    return tf.map_fn(grainy, frames)


digest = hashlib.sha1()
for _ in range(20):
    digest.update(film(frames).numpy().tobytes())
print("result", digest.hexdigest())
