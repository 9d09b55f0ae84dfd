"""Stand-ins for slow work. Sleeping needs no core, so it takes as long on a busy machine."""

import time

import numpy as np


def wait(seconds):
    """A callback that sleeps, and gives a float that depends on all its arguments."""

    def callback(*numbers):
        time.sleep(seconds)
        return np.float32(sum(float(number) for number in numbers) * 0.5 + 1)

    return callback
