"""Times steps of about 1 ms in turn with and without a journal, or makes a million calls with one.

Run it as `journalled_steps.py SHAPE`, or as `journalled_steps.py million`.
"""

import contextlib
import itertools
import json
import statistics
import sys
import time

import numpy as np
import psutil
import tensorflow as tf

import loopbench

PAIRS, BLOCK_S = 20, 1.0
WARMING = 400  # steps; a journal keeps every one of the first calls, and watches the first ops


def power(x, times):
    for _ in range(times):
        x = tf.tanh(x @ x)
    return x


def function(times):
    graphed, square = tf.function(lambda x: power(x, times)), tf.eye(64)
    return lambda: graphed(square)


def dataset(times):
    graphed = tf.function(lambda x: power(x, times))
    batches = iter(tf.data.Dataset.from_tensors(tf.eye(64)).repeat())
    return lambda: graphed(next(batches))


def eager(times):
    square = tf.eye(8)
    return lambda: power(square, times)


def session(times):
    with tf.Graph().as_default():
        square = tf.compat.v1.placeholder(tf.float32, [64, 64])
        result, running = power(square, times), tf.compat.v1.Session()
    fed = {square: np.eye(64, dtype="float32")}
    return lambda: running.run(result, fed)


def step_s(step, journalled, block_s=BLOCK_S):
    with loopbench.record() if journalled else contextlib.nullcontext():
        for _ in range(WARMING):
            step()
        start = time.perf_counter()
        for count in itertools.count(1):
            step()
            if (spent := time.perf_counter() - start) > block_s:
                return spent / count


def compare(build):
    steps = (build(round(2 * 1.3**n)) for n in itertools.count())
    step = next(step for step in steps if step_s(step, False, 0.2) >= 0.001)
    pairs = [
        {kept: step_s(step, kept) for kept in ((False, True) if n % 2 else (True, False))}
        for n in range(PAIRS)
    ]
    ratios = [pair[True] / pair[False] for pair in pairs]
    return {
        "plain_s": statistics.median(pair[False] for pair in pairs),
        "ratio": statistics.median(ratios),
        "quartiles": statistics.quantiles(ratios)[::2],
    }


def million():
    add, one, sizes = tf.function(lambda x: x + 1), tf.ones([]), []
    with loopbench.record() as calls:
        for count in range(1, 1_000_001):
            add(one)
            if count in (10_000, 1_000_000):
                sizes.append(psutil.Process().memory_info().rss)
    stored = (calls.path / "journal.json").stat().st_size
    return {"growth_bytes": sizes[1] - sizes[0], "journal_bytes": stored}


print(json.dumps(million() if sys.argv[1] == "million" else compare(globals()[sys.argv[1]])))
