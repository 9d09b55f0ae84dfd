"""Intra-op threads as a part of the grid."""

import pytest

PROGRAM = """
import tensorflow as tf

tf.config.threading.set_intra_op_parallelism_threads(5)


@tf.function
def main():
    pool = tf.config.threading.get_intra_op_parallelism_threads()
    return tf.while_loop(lambda i: i < pool, lambda i: [i + 1], [0])[0]
"""
QUICK = ("-p", "1,4", "--calls", 3)


@pytest.fixture(autouse=True)
def program(command):
    command.write("pool.py", PROGRAM)


@pytest.mark.slow
def test_each_count_reaches_tensorflow_and_is_held_against_the_first(command):
    found = command.json("run", "pool.py:main", *QUICK, "--intra-threads", "1,3", "--budget", 0.1)
    settings = found["settings"]
    assert [(s["intra_threads"], s["results"]) for s in settings] == [(1, [1])] * 2 + [(3, [3])] * 2
    assert [s["intra_verdict"] for s in settings[:2]] == [None, None]
    assert all(s["intra_low"] <= s["intra_speedup"] <= s["intra_high"] for s in settings[2:])
    (sentences,) = found["findings"].values()
    assert any(text.startswith("With 3 intra-op threads rather than 1,") for text in sentences)
    assert "3 intra-op threads" in command("compare", found["run"]).stdout


def test_with_no_count_the_program_keeps_its_own(command):
    settings = command.run("pool.py:main", parallel_iterations=[1, 4], budget=0).to_json()[
        "settings"
    ]
    assert [(s["intra_threads"], s["results"]) for s in settings] == [(None, [5])] * 2


@pytest.mark.parametrize("count", ["0", "-1", "many", "100000"])
def test_a_bad_count_is_refused(command, count):
    assert "intra" in command("run", "pool.py:main", "--intra-threads", count, status=2).stderr
