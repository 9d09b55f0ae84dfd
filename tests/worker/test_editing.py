"""The kit for editing a GraphDef, held against what TensorFlow makes of the edited graph."""

import pytest
import tensorflow as tf

from loopbench.worker.graphdef.editing import NodeBuilder, become
from loopbench.worker.graphdef.library import (
    GraphBody,
    called_by,
    functions_behind,
    functions_by_name,
    name_of,
)

v1 = tf.compat.v1


def fetch(definition, name):
    with tf.Graph().as_default(), v1.Session() as session:
        return session.run(tf.import_graph_def(definition, return_elements=[f"{name}:0"]))[0]


@pytest.fixture
def tf1_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize(("start", "iterations"), [(1, 7), (100, 0)])
def test_a_counter_counts_the_iterations(tf1_control_flow, start, iterations):
    with tf.Graph().as_default() as graph:
        tf.while_loop(lambda x: x < 100, lambda x: x * 2, [start])
    body = GraphBody(graph.as_graph_def())
    by_op, builder = {node.op: node for node in body.node_defs}, NodeBuilder(body)
    zero = builder.constant(0, tf.int32)
    counter = builder.iteration_counter(by_op["Enter"], by_op["LoopCond"], zero)
    assert fetch(body.graph, builder.add("Exit", counter.final, T=tf.int32)) == iterations


@pytest.mark.parametrize("in_function", [False, True])
def test_nodes_are_added_and_changed_in_a_graph_and_in_a_function(in_function):
    def negated():
        return tf.negative(tf.constant(3), name="negated")

    with tf.Graph().as_default() as graph:
        tf.identity(tf.function(negated)() if in_function else negated(), name="result")
    definition = graph.as_graph_def()
    body = GraphBody(definition, definition.library.function[0] if in_function else None)
    node = body.by_name["negated"]
    four = NodeBuilder(body).constant(4, tf.int32)
    become(node, "Sub", [node.input[0], four], kept=["T"])
    if in_function:  # a function names an output after the op's own name for it
        body.by_name["Identity"].input[0] = NodeBuilder(body).output(node)
    assert fetch(definition, "result") == -1


def test_each_function_is_found_once_and_the_nearest_first():
    @tf.function(autograph=False)
    def leaf(x):
        return x + 1

    @tf.function(autograph=False)
    def middle(x):
        return leaf(leaf(x))

    @tf.function(autograph=False)
    def top(x):
        return middle(x) * middle(x + 1)

    with tf.Graph().as_default() as graph:
        top(tf.constant(1))
    definition = graph.as_graph_def()
    found = functions_behind(called_by(definition.node), functions_by_name(definition).get)
    assert [name_of(function).split("_")[-2] for function in found] == ["top", "middle", "leaf"]
