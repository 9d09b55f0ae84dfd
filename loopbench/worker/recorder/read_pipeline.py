"""A script that reads the Dataset which a function returns, so that `tune` has one to run.

Its arguments are the function's Setup, as JSON, and then the function's own.
"""

import sys
from pathlib import Path

import tensorflow as tf

from loopbench.protocol.jobs import Setup
from loopbench.worker.program import loading

_EPOCHS = 3

setup = Setup.model_validate_json(sys.argv[1]).model_copy(update={"args": sys.argv[2:]})
dataset = loading.import_function(setup, Path.cwd())[0](**setup.params)
for _ in range(_EPOCHS):
    for _ in dataset:
        tf.add(0, 0)  # a recorder can stop an endless script only at an op
