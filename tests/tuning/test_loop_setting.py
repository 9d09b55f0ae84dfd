"""`loopbench.parallel_iterations`, on the loops that libraries build."""

import keras
import pytest
import tensorflow as tf

import loopbench
from loopbench.errors import InputError


def settings_in(function, *arguments):
    """Of each loop, by name, with those inside loops and called functions."""
    graph = tf.function(function).get_concrete_function(*arguments).graph.as_graph_def()
    nodes = [*graph.node, *(node for one in graph.library.function for node in one.node_def)]
    return {n.name: n.attr["parallel_iterations"].i for n in nodes if n.op.endswith("While")}


def two_loops(x):
    with tf.name_scope("first"):
        for _ in tf.range(3):
            x = x * 2
    with tf.name_scope("second"):
        return tf.map_fn(tf.sin, x, parallel_iterations=5)


def test_it_sets_a_keras_rnn_and_its_gradient():
    layer, x = keras.layers.LSTM(2), tf.ones([1, 3, 2])
    layer.build(x.shape)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(x))
        return tape.gradient(loss, layer.trainable_variables)

    with loopbench.parallel_iterations(3):
        found = settings_in(step, x)
    assert len(found) > 1 and set(found.values()) == {3}
    assert 3 not in settings_in(step, x).values()


def test_a_scope_limits_it_and_the_inner_block_holds():
    x = tf.ones([2])
    with loopbench.parallel_iterations(1, scope="first"):
        assert settings_in(two_loops, x) == {"first/while": 1, "second/map/while": 5}
    with loopbench.parallel_iterations(2), loopbench.parallel_iterations(7, "second"):
        assert settings_in(two_loops, x) == {"first/while": 2, "second/map/while": 7}


def test_it_works_inside_a_tf_function():
    def inside(x):
        with loopbench.parallel_iterations(4):
            return two_loops(x)

    assert set(settings_in(inside, tf.ones([2])).values()) == {4}


def test_it_sets_a_version_1_loop_and_its_gradient():
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.ones([3])
            with loopbench.parallel_iterations(1):
                y = tf.scan(lambda a, b: a * b, x)
            tf.gradients(y, x)
    finally:
        tf.compat.v1.enable_control_flow_v2()
    enters = [op for op in graph.get_operations() if op.type == "Enter"]
    assert len({op.get_attr("frame_name") for op in enters}) == 2
    assert {op.get_attr("parallel_iterations") for op in enters} == {1}


def test_a_block_that_sets_nothing_says_so():
    traced = tf.function(two_loops)
    traced(tf.ones([2]))
    with pytest.warns(match="no graph loop was traced"), loopbench.parallel_iterations(1):
        traced(tf.ones([2]))
    with (
        pytest.warns(match="The loops are: first/while"),
        loopbench.parallel_iterations(1, "frist"),
    ):
        settings_in(two_loops, tf.ones([2]))


@pytest.mark.filterwarnings("error:loopbench")
def test_a_block_in_a_training_loop_warns_of_nothing():
    traced = tf.function(two_loops)
    for _ in range(2):
        with loopbench.parallel_iterations(1):
            traced(tf.ones([2]))


@pytest.mark.parametrize("value", [0, -1, 1.5, "2", True, None])
def test_a_bad_value_is_refused(value):
    with pytest.raises(InputError, match="whole number, 1 or more"):
        loopbench.parallel_iterations(value)
