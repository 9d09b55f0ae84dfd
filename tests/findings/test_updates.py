"""The updates of each variable, counted in the trace of a real call."""

import pytest

from loopbench.commands.report import read

SCRIPT = """
import tensorflow as tf

total, rate, side, inner = (tf.Variable(1.0, name=n) for n in ("total", "rate", "side", "inner"))

@tf.function
def train():
    for i in tf.range(6):
        total.assign_add(rate)
        if i % 3 == 2:
            total.assign_add(1.0)
        if i % 2 == 0:
            side.assign_add(1.0)
        else:
            side.assign_sub(1.0)
        for _ in tf.range(2):
            inner.assign_add(1.0)
    return total.read_value()

train()
"""


@pytest.mark.slow
def test_neither_branches_nor_an_inner_loop_pass_for_a_double_update(command, tmp_path):
    (tmp_path / "updating.py").write_text(SCRIPT)
    flags = ("-p", "1", "--budget", "0", "--calls", "1", "--out", tmp_path / "run")
    command("run", tmp_path / "updating.py", *flags)
    (result,) = read(tmp_path / "run").experiments
    assert {row.variable: list(row.counts.values()) for row in result.blocks[0].updates} == {
        "total": [1, 1, 2, 1, 1, 2],
        "rate": [],
        "side": [1] * 6,
        "inner": [1, 1],
    }
    assert any("The variable total was updated twice" in text for text in result.sentences)
    assert (tmp_path / "run" / "plots" / "updating-updates.png").is_file()
