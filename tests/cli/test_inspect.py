import pytest

import loopbench
from loopbench.findings.contents import contents
from loopbench.protocol.jobs import ListJob, SurveyJob
from loopbench.report.documents.inspect import contents_document
from loopbench.report.terminal import terminal_lines
from loopbench.targets.opening import open_program

NETWORK = """
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

def main():
    for scope in ("net/block1", "net/block1_1", "net/block2"):
        with tf.variable_scope(scope):
            tf.get_variable("kernel", [3, 2])
    tf.get_variable("net/steps", [], trainable=False)
    with tf.name_scope("net/unroll/"):
        return tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0], parallel_iterations=7)
"""
KERNELS = [f"net/{block}/kernel:0" for block in ("block1", "block1_1", "block2")]


@pytest.fixture(scope="module")
def survey(module_command):
    module_command.write("network.py", NETWORK)
    with open_program(f"{module_command.folder}/network.py:main") as program:
        return program.run(ListJob())[0]


def test_the_command_lists_loops_and_trainable_variables(module_command, survey):
    found = module_command.json("inspect", "network.py:main", "--scope", "net/")
    assert found["variables"] == KERNELS
    assert found["variable_details"][0] == {"name": KERNELS[0], "shape": [3, 2], "dtype": "float32"}
    assert [(x["name"], x["parallel_iterations"], x["line"]) for x in found["loops"]] == [
        ("net/unroll/while", 7, 12)
    ]
    assert found["tensorflow_difference"] is None


def test_variables_that_tensorflow_takes_twice_are_named(survey):
    found = contents(survey, "net/block1, net/block1_1", like_tensorflow=False)
    assert (found.variables, found.loops) == (KERNELS[:2], [])
    assert (found.tensorflow_difference.entries, found.tensorflow_difference.twice) == (
        3,
        [KERNELS[1]],
    )
    assert f"    {KERNELS[1]}" in terminal_lines(contents_document(found))


@pytest.mark.parametrize(
    "scopes", ["net/block1,net/block1_1", "net/block2,", "net/bl.ck2,net/block1", "none"]
)
def test_the_flag_gives_what_tensorflow_gives(survey, scopes):
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        for name in KERNELS:
            tf.compat.v1.get_variable(name.removesuffix(":0"), [])
    real = [
        v.name
        for scope in scopes.split(",")
        for v in graph.get_collection("trainable_variables", scope)
    ]
    assert contents(survey, scopes, like_tensorflow=True).variables == real


ENCLOSED = """
import tensorflow as tf

v1 = tf.compat.v1


def loops(step):
    tf.while_loop(lambda i: i < 3, lambda i: [i + 1], [0], name="idle")
    return tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, step(x)), [0, 1.0], name="busy")


def graph(v2, resource):
    (v1.enable_control_flow_v2 if v2 else v1.disable_control_flow_v2)()

    def step(x):
        with v1.variable_scope("cell"):
            return tf.tanh(x * v1.get_variable("w", [], use_resource=resource))

    with v1.variable_scope("net"):
        return loops(step)


def namesakes():
    def step(x):
        with tf.name_scope("cell"):
            return tf.tanh(x)

    return step(loops(step)[1])


def function():
    global w
    if "w" not in globals():
        with tf.init_scope():
            w = tf.Variable(2.0, name="net/cell/w")
    return loops(tf.function(lambda x: tf.cond(x > 0, lambda: x * w, lambda: x)))
"""


@pytest.mark.parametrize(
    ("name", "mode", "params", "scope"),
    [
        ("graph", "session", {"v2": True, "resource": True}, "net/cell"),
        ("graph", "session", {"v2": False, "resource": True}, "net/cell/w:0"),
        ("graph", "session", {"v2": False, "resource": False}, "net/cell"),
        ("namesakes", "session", {}, "cell"),
        ("function", "function", {}, "net/cell"),
    ],
)
def test_a_scope_inside_a_loop_picks_that_loop_in_every_command(command, name, mode, params, scope):
    command.write("enclosed.py", ENCLOSED)
    target, keys = f"{command.folder}/enclosed.py:{name}", {"mode": mode, "params": params}
    found = loopbench.inspect(target, scope=scope, **keys)
    (loop,), (other,) = found.loops, found.other_loops
    assert loop["name"].endswith("busy") and other.endswith("idle")
    with open_program(target, scope=scope, **keys) as program:
        assert program.run(SurveyJob())[0].swept == [loop["name"]]


def test_a_scope_that_matches_nothing(survey):
    with pytest.raises(loopbench.InputError, match="Did you mean net/block"):
        contents(survey, "net/blok2", like_tensorflow=False)
