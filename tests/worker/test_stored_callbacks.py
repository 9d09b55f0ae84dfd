"""A pickle names the functions that it needs by their modules, and loopbench's have moved."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import loopbench
from loopbench.protocol.migrations.callbacks import current_name
from loopbench.worker.tf_private.python_callbacks import autograph_module

# d0ad6ac recorded this. It sums over a generator's dataset, with a tf.numpy_function and a
# tf.py_function that AutoGraph converted. Never write it anew.
RECORDING = Path(__file__).parent / "format1_callbacks"


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11) or not tf.__version__.startswith("2.22."),
    reason="pickled code runs only on the Python and the TensorFlow that it was made with",
)
def test_callbacks_of_format_1_still_run(command):
    stored = shutil.copytree(RECORDING, command.folder / "stored")
    contents = (file.read_bytes() for file in (stored / "data").iterdir())
    assert any(b"loopbench.worker.internals" in content for content in contents)
    answer = command.run(stored, parallel_iterations=[1], calls=1, budget=0).to_json()
    assert answer["recordings"][0]["reproduced"] == "identical"
    assert answer["settings"][0]["results"] == [[30, 31, 32]]


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("loopbench.worker.internals", "_autograph_module", autograph_module),
        (
            "loopbench.worker.retracing.loop_setting",
            "parallel_iterations",
            loopbench.parallel_iterations,
        ),
        ("loopbench.workflows.record", "record", loopbench.record),
        ("loopbench.pipelines.array_batches", "batches", loopbench.batches),
        ("loopbench.scopes", "select", loopbench.select),
    ],
)
def test_each_name_that_format_1_can_hold_is_found(module, name, expected):
    module, name = current_name(1, module, name)
    assert getattr(importlib.import_module(module), name) is expected
