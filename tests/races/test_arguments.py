"""A proof holds for every value of the arguments, and not only for those of the recorded call."""

import textwrap

import pytest

import loopbench

FUNCTION = """
import tensorflow as tf
tf.random.set_seed(1)
def noisy(rows):
    return tf.map_fn(lambda row: row + tf.random.normal([]), rows)
"""
SESSION = """
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
v = tf.Variable(1.0, use_resource=True)
n = tf.placeholder(tf.int32, [])
def run(result, feeds):
    with tf.Session() as session:
        session.run(v.initializer)
        session.run(result, feeds)
def counted(body, limit):
    return tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, body(x)), [0, 0.0])[1]
"""


def verdict_of(folder, start, text):
    (folder / "script.py").write_text(start + textwrap.dedent(text))
    answer = loopbench.check(folder / "script.py")
    return answer.verdict, [ground.kind for ground in answer.grounds][-1]


CASES = {
    "a length": """
        tf.function(lambda n: noisy(tf.ones(9)[:n]))(tf.constant(1))
        """,
    "an open shape": """
        tf.function(noisy, input_signature=[tf.TensorSpec([None])])(tf.ones(1))
        """,
    "a relaxed shape": """
        relaxed = tf.function(noisy, reduce_retracing=True)
        relaxed.get_concrete_function(tf.TensorSpec([None]))
        relaxed(tf.ones(1))
        """,
    "a flag": """
        def maybe(flag):
            return tf.cond(flag, lambda: noisy(tf.ones(4)), lambda: tf.ones(4))
        tf.function(maybe)(tf.constant(False))
        """,
    "a fed shape": """
        rows = tf.placeholder(tf.float32, [None])
        run(tf.map_fn(lambda row: row + tf.random.normal([], seed=1), rows), {rows: [1.0]})
        """,
    "a fed default": """
        limit = tf.placeholder_with_default(1, [])
        run(counted(lambda x: 2 * x + tf.random.normal([], seed=1), limit), {limit: 1})
        """,
    "a wait through one branch": """
        before = v.read_value()
        chosen = tf.cond(n > 0, lambda: before * 2, lambda: tf.constant(5.0))
        run([before, v.assign(chosen), counted(tf.cos, 3)], {n: 1})
        """,
    "a wait through a loop's body": """
        before = v.read_value()
        run([before, v.assign(counted(lambda x: x + before, n))], {n: 3})
        """,
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow if n else ()) for n, name in enumerate(CASES)],
)
def test_a_race_that_other_arguments_bring_rules_out_a_proof(tmp_path, name):
    start = SESSION if "run(" in CASES[name] else FUNCTION
    assert verdict_of(tmp_path, start, CASES[name]) == ("not_seen", "other_branches")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "tf.function(noisy)(tf.ones(1))",
        """
        v = tf.Variable(1.0)
        @tf.function
        def in_turn(n):
            v.assign(v * 2)
            for i in tf.range(n):
                if i > 0:
                    v.assign(v * 3)
                v.assign_add(1.0)
            return v.assign(v * 5)
        in_turn(tf.constant(3))
        """,
    ],
    ids=["a fixed shape", "chained at any length"],
)
def test_what_no_argument_can_disorder_is_proved(tmp_path, text):
    assert verdict_of(tmp_path, FUNCTION, text)[0] == "cannot_vary"
