"""Runs a Keras script unchanged, and writes the seconds that each training step took.

Run `python timed_steps.py TIMES.json SCRIPT [ARGUMENTS]`.
"""

import json
import runpy
import sys
import time
from pathlib import Path

import keras

times_file, *sys.argv = sys.argv[1:]
marks: list[float] = []


def marking(original):
    def mark(*args, **kwargs):
        marks.append(time.perf_counter())
        return original(*args, **kwargs)

    return mark


for name in ("on_train_batch_begin", "on_train_batch_end"):
    setattr(
        keras.callbacks.CallbackList, name, marking(getattr(keras.callbacks.CallbackList, name))
    )
runpy.run_path(sys.argv[0], run_name="__main__")
steps = [end - start for start, end in zip(marks[::2], marks[1::2], strict=True)]
Path(times_file).write_text(json.dumps(steps))
