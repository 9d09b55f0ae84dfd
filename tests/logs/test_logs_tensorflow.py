"""The parser against what the installed TensorFlow prints, start-up noise and stdout included."""

import subprocess
import sys

import pytest

from loopbench.logs.parser import parse_text

PROGRAM = """
import tensorflow as tf
cube = tf.reshape(tf.range(18), [3, 2, 3])
tf.print("cube:", cube, summarize=1)
tf.print("words =", tf.constant(['a "b"]', "值"]), tf.constant(0.5))
tf.print("logged", cube[0], output_stream=tf.compat.v1.logging.warning)
v1 = tf.compat.v1
v1.Print(0, [cube, tf.constant("owl")], "cut: ", summarize=4)
with tf.Graph().as_default():
    def body(i, x):
        return v1.Print(i + 1, [i], "i:"), v1.Print(x + 1, [x], "x 1=")
    loop = tf.while_loop(lambda i, x: i < 300, body, [0, tf.range(9.0)])
    print(v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=8)).run(loop)[1])
bar = tf.keras.utils.Progbar(5, interval=0)
for k in range(5):
    bar.update(k, [("loss", 10.0**-k)])
    tf.print("epoch part:", k)
    tf.print("load", tf.constant(k))
{}[3]
"""
NO_MESSAGE = """
import tensorflow as tf
v1 = tf.compat.v1
with tf.Graph().as_default():
    def body(i, x):
        return v1.Print(i + 1, [i]), v1.Print(x + 1, [x, -x], "x:")
    loop = tf.while_loop(lambda i, x: i < 500, body, [0, 0], parallel_iterations=6)
    v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=8)).run(loop)
"""


@pytest.fixture(scope="module")
def log():
    command = [sys.executable, "-u", "-c", PROGRAM]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300)
    return parse_text(done.stdout.decode())


def test_each_kind_of_print(log):
    assert [
        record[:3]
        for record in log.records
        if record.label not in ("i", "x 1", "epoch part", "load")
    ] == [
        ("cube", [0, 2, 3, 5, 12, 14, 15, 17], True),
        ("words", ['a "b"]', "值", 0.5], False),
        ("logged", [0, 1, 2, 3, 4, 5], False),
        ("cut", [0, 1, 2, 3, "owl"], True),
    ]
    assert log.skipped[-1].text == "KeyError: 3"


def test_a_message_with_no_colon(log):
    assert [r.values for r in log.records if r.label == "load"] == [[k] for k in range(5)]


def test_prints_behind_the_bar_of_keras(log):
    assert [r.values for r in log.records if r.label == "epoch part"] == [[k] for k in range(5)]


@pytest.mark.slow
def test_a_parallel_loop_with_a_print_with_no_message():
    done = subprocess.run([sys.executable, "-c", NO_MESSAGE], capture_output=True, timeout=300)
    log = parse_text(done.stderr.decode(), ["", "x"])
    assert [r.values for r in log.records if not r.label] == [[k] for k in range(500)]
    assert [r.values for r in log.records if r.label] == [[k, -k] for k in range(500)]
    assert log.in_flight <= 6


def test_a_parallel_loop_loses_no_record(log):
    assert [r.values for r in log.records if r.label == "i"] == [[k] for k in range(300)]
    tensors = [r.values for r in log.records if r.label == "x 1"]
    assert tensors == [[k, k + 1, k + 2] for k in range(300)]
