"""A failure of loopbench's own is never laid on the program or on the run, nor the reverse."""

import pytest

import loopbench

HEAD = "import sys\nimport numpy as np\nimport tensorflow as tf\n"
LOOP = """
@tf.function
def main():
    return tf.map_fn(lambda x: x + tf.random.uniform([], seed=1), tf.range(4.0))
"""
# The program is the only code of a test that runs inside a worker, so it plants the bug there.
BROKEN_COPIES = """
from loopbench.worker.program import function_mode

def rewritten(*arguments, real=function_mode.rewritten):
    graph = real(*arguments)
    for function in graph.library.function:
        for node in function.node_def:
            if node.op == "TensorListStack":
                node.attr["num_elements"].i = 99
    return graph

function_mode.rewritten = rewritten
"""
BROKEN_GATES = """
from loopbench.worker.graphdef import gating

gating.GateTable.rows = lambda self, order: np.zeros((1, 4), np.int32)
"""
FAILS = """
@tf.function
def main():
    return tf.map_fn(lambda k: tf.gather(tf.range(2), k), tf.range(4))
"""
FAILS_AGAIN = """
calls = []

def count():
    calls.append(1)
    if len(calls) > 1:
        raise ValueError("the file is closed")
    return np.int32(3)

@tf.function
def main():
    return tf.map_fn(tf.square, tf.range(tf.reshape(tf.numpy_function(count, [], tf.int32), [])))
"""
QUICK = ("-p", 2, "--calls", 2, "--budget", 0)
OURS = "not a fault in your code"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["check", "orders", "explain"])
def test_a_broken_copy_of_a_sound_program_exits_with_3(command, name):
    command.write("loop.py", HEAD + BROKEN_COPIES + LOOP)
    assert OURS in command(name, "loop.py:main", status=3).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "status", "fault", "words"),
    [
        (BROKEN_COPIES + LOOP, 3, "loopbench", OURS),
        (FAILS, 1, "program", "is not in [0, 2)"),
        (FAILS_AGAIN, 1, "program", "The first call succeeds"),
    ],
    ids=["ours", "the program's", "the program's when called again"],
)
def test_a_run_says_whose_fault_a_failure_was(command, source, status, fault, words):
    command.write("loop.py", HEAD + source)
    (setting,) = command.json("run", "loop.py:main", *QUICK, status=status)["settings"]
    assert (setting["status"], setting["fault"]) == ("failed", fault)
    assert words in setting["error"]


def test_broken_gates_are_neither_a_race_nor_a_failing_program(command):
    command.write("loop.py", HEAD + BROKEN_GATES + LOOP)
    with pytest.raises(loopbench.InternalError, match="could not force an order"):
        loopbench.check(f"{command.folder}/loop.py:main")


def test_a_bug_in_reporting_is_no_damage_to_the_run(command, stored_run, monkeypatch):
    monkeypatch.setattr("loopbench.findings.reading.label_blocks", lambda blocks: {}["label"])
    said = command("report", stored_run, status=3).stderr
    assert OURS in said and "KeyError" in said and "damaged" not in said
    monkeypatch.setenv("LOOPBENCH_TRACEBACK", "1")
    with pytest.raises(KeyError):
        command("report", stored_run)
