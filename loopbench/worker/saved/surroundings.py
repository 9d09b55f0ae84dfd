"""Puts a job's process in the state that the program's own was in, when it made a call."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from loopbench.protocol.recording import Surroundings


def set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def enter(surroundings: Surroundings, scratch: Path) -> None:
    """A path to a data file may be relative. Elsewhere, the program does without its folder."""
    scratch.mkdir()
    os.chdir(surroundings.directory if os.path.isdir(surroundings.directory) else scratch)
    sys.path += surroundings.import_paths
    if surroundings.op_determinism:
        tf.config.experimental.enable_op_determinism()
    if surroundings.auto_jit:
        tf.config.optimizer.set_jit(True)
