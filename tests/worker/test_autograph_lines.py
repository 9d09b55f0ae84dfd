"""A statement of several lines keeps its meaning under AutoGraph, and each op its own line."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from loopbench.worker.tf_private.patch_autograph_lines import keeping_lines_apart

LINES = Path(__file__).read_text().splitlines()


def spread_out(x):
    parts = {}
    parts[f"größe {len([x]) + 1}"] = tf.stack(
        [
            tf.sin(x),
            tf.cos(x)[::-1] * len("é"),
            *[tf.tanh(x + n) for n in range(2)],
        ]
    )
    for _ in tf.range(2):
        x = x + (
            tf.exp(-x)  # a comment inside it
            if x[0] > 0
            else x
        )
    return parts, x


def test_each_op_has_its_own_line_and_the_result_is_as_written():
    x = tf.constant([0.5, 2.0])
    with keeping_lines_apart():
        traced = tf.function(spread_out).get_concrete_function(x)
    for op in ("Sin", "Cos", "Tanh"):
        made = next(found for found in traced.graph.get_operations() if found.type == op)
        line = [frame.lineno for frame in made.traceback if frame.filename == __file__][-1]
        assert f"tf.{op.lower()}(" in LINES[line - 1]
    tf.nest.map_structure(
        lambda got, wanted: np.testing.assert_allclose(got, wanted, rtol=1e-6),
        traced(x),
        spread_out(x),
    )
