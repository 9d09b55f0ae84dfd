"""Writes in every way, by relative and absolute path: around its loop, in it, and as it ends."""

import atexit
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

PLACES = (Path(), Path(__file__).resolve().parent.parent / "outside")
weight = tf.Variable(0.0)
checkpoint = tf.train.Checkpoint(weight=weight)


def note(word):
    for place in PLACES:
        with open(place / "ledger.txt", "a") as ledger:
            print(word, file=ledger)
    return np.int32(1)


def cache(name):
    if "XDG_CACHE_HOME" in os.environ:
        Path(os.environ["XDG_CACHE_HOME"], name).touch()


def tidy():
    for place in PLACES:
        (place / "best.bin").unlink(missing_ok=True)
        subprocess.run("echo child > child.txt; mv inbox done", shell=True, cwd=place, check=True)


@tf.function
def step():
    for i in tf.range(2):
        weight.assign_add(tf.cast(tf.numpy_function(note, [i], tf.int32), tf.float32))
        for place in PLACES:
            tf.print(i, output_stream=f"file://{place}/prints.txt")
            tf.io.write_file(f"{place}/out/last.txt", tf.strings.as_string(weight))
    checkpoint.write("model/ckpt")
    return weight.read_value()


note("imported")
if __name__ == "__main__":
    atexit.register(tidy)
    cache("weights")
    try:
        for _ in range(int(sys.argv[1])):
            step()
        print("read back", Path("out/last.txt").read_text(), flush=True)
        if "KILL" in sys.argv:
            os.kill(os.getpid(), 9)
        if "wait" in sys.argv:
            sys.stdin.read()
    finally:
        note("finally")
        cache("model")
