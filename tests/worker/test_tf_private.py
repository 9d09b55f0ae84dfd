"""What loopbench assumes of TensorFlow's private APIs, held against the installed version."""

import linecache
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function

from loopbench.errors import InternalError
from loopbench.worker.graphdef.nodes import defined_names
from loopbench.worker.passes.probes.tracing import trace
from loopbench.worker.tf_private.assumptions import TESTED_VERSIONS, assuming
from loopbench.worker.tf_private.datasets import iterated_datasets
from loopbench.worker.tf_private.eager import eager_seed, resource_behind, watching_eager_ops
from loopbench.worker.tf_private.functions import (
    argument_names,
    call_with_executed_graphs,
    default_inputs,
    function_definition,
    function_graph,
    register_functions,
    registered_function,
    traced_graphs,
)
from loopbench.worker.tf_private.graphs import op_definition, optimised_functions
from loopbench.worker.tf_private.patch_callbacks import wrapped_callbacks
from loopbench.worker.tf_private.patch_seeds import seeding, stack_as_written, watching_seeds
from loopbench.worker.tf_private.patch_session_runs import (
    intercepting_session_closes,
    noting_session_calls,
)


def counting():
    @tf.function
    def count(n):
        def body(i):
            return [tf.add(i, 1, name="step")]

        return tf.while_loop(lambda i: i < n, body, [0], parallel_iterations=7)[0]

    return count


def body_name(graph):
    (loop,) = [op for op in graph.get_operations() if op.type.endswith("While")]
    return loop.get_attr("body").name


def test_a_broken_assumption_names_the_version_and_the_fix():
    with pytest.raises(InternalError) as raised, assuming("read a made-up field"):
        _ = tf.Graph()._made_up_field
    assert f"TensorFlow {tf.__version__} does not let loopbench read a made-up" in str(raised.value)
    assert TESTED_VERSIONS in str(raised.value)


def test_op_definitions_say_what_is_stateful():
    assert op_definition("RandomUniform").is_stateful
    assert not op_definition("AddV2").is_stateful
    assert op_definition("a_library_function") is None


def test_a_loops_body_keeps_its_ops_and_their_source_lines():
    graph = counting().get_concrete_function(tf.constant(3)).graph
    body = function_graph(graph, body_name(graph))
    (step,) = [op for op in body.get_operations() if op.name.endswith("step")]
    assert __file__ in [frame.filename for frame in step.traceback]
    signature = function_definition(graph, body_name(graph)).signature
    assert len(signature.input_arg) == len(body.inputs)
    assert step.name in defined_names(body, signature).values()
    assert function_graph(graph, "no_such_function") is None


def test_the_executed_graph_is_lowered_and_carries_the_setting():
    count = counting()
    value, graphs = call_with_executed_graphs(lambda: count(tf.constant(3)))
    entries = [node for graph in graphs for node in graph.node if node.op == "Enter"]
    assert int(value) == 3
    assert {node.attr["parallel_iterations"].i for node in entries} == {7}


def test_the_profiler_gives_each_op_its_iteration():
    count = counting()
    _, (graph,) = call_with_executed_graphs(lambda: count(tf.constant(4)))
    steps = {node.name for node in graph.node if node.name.endswith("step")}
    assert trace(lambda: count(tf.constant(4)), steps).iteration == [0, 1, 2, 3]


def test_a_registered_function_can_be_called_by_name():
    library = tf.compat.v1.GraphDef().library
    definition = library.function.add()
    definition.CopyFrom(tf.function(tf.negative).get_concrete_function(tf.constant(1)).function_def)
    definition.signature.name = "registered_by_a_test"
    register_functions(library)
    (value,) = tf.raw_ops.PartitionedCall(args=[5], Tout=[tf.int32], f="registered_by_a_test")
    assert int(value) == -5


def test_the_global_seed_can_be_read():
    try:
        tf.random.set_seed(11)
        assert eager_seed() == 11
    finally:
        tf.random.set_seed(None)
    assert eager_seed() is None


@pytest.mark.parametrize("calling", [tf.numpy_function, tf.py_function])
def test_callbacks_are_wrapped_and_then_restored(calling):
    program = tf.function(lambda: calling(lambda: np.int32(2), [], tf.int32))
    program()
    tokens = []

    def wrap(token, callback):
        def wrapped(*arguments):
            tokens.append(token)
            return callback(*arguments)

        return wrapped

    with wrapped_callbacks(wrap):
        assert int(program()) == 2
    assert int(program()) == 2
    assert len(tokens) == 1


def test_an_old_style_function_has_a_graph_too():
    double = function.Defun(tf.int32, func_name="double")(lambda x: tf.multiply(x, 2))
    with tf.Graph().as_default() as graph:
        name = double(1).op.type
    assert "Mul" in [op.type for op in function_graph(graph, name).get_operations()]


def test_array_defaults_are_the_first_inputs_of_a_call():
    program = tf.function(lambda n, rows=np.arange(3): rows * n)  # noqa: B008
    concrete = program.get_concrete_function(n=2)
    inputs = default_inputs(program, concrete, {"n": 2})
    assert [np.asarray(tensor).tolist() for tensor in inputs] == [[0, 1, 2]]


def test_a_traced_function_is_found_by_its_name():
    concrete = counting().get_concrete_function(tf.constant(3))
    name = concrete.function_def.signature.name
    assert traced_graphs()[name] is concrete.graph
    assert registered_function(name).signature.name == name
    assert registered_function("no_such_function") is None


def test_a_handle_names_its_resource():
    first, again, other = (
        tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name=name) for name in "aab"
    )
    assert resource_behind(first) == resource_behind(again)
    assert resource_behind(first) != resource_behind(other)
    assert not resource_behind(first).is_iterator


def test_an_iterator_leads_back_to_its_dataset():
    iterator = iter(dataset := tf.data.Dataset.range(3))
    (handle,) = tf.function(iterator.get_next).get_concrete_function().captured_inputs
    resource = resource_behind(handle)
    assert resource.is_iterator
    assert iterated_datasets()[resource.name] is dataset


def test_eager_ops_and_calls_are_watched_but_not_tracing():
    count, seen = counting(), []
    with watching_eager_ops(lambda op, *_: seen.append(op)):
        count(tf.negative(-3))
    tf.square(2)
    assert seen[0] == "Neg" and "count" in seen[-1]
    assert not {"AddV2", "Square"} & set(seen)


def test_optimised_functions_have_the_names_that_a_session_calls():
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        level = tf.Variable(3)
        session.run(level.initializer)
        scale = tf.function(lambda k: k * level, experimental_attributes={"_noinline": True})
        scaled, seen = 1 + scale(tf.constant(2)), tf.compat.v1.RunMetadata()
        options = tf.compat.v1.RunOptions(output_partition_graphs=True)
        session.run(scaled, options=options, run_metadata=seen)
    called = [n.attr["f"].func.name for n in seen.partition_graphs[0].node if "f" in n.attr]
    assert "specialized" in called[0]
    made = optimised_functions(graph, [scaled.name])
    assert [function.signature.name for function in made] == called


def test_a_definition_numbers_the_ops_whose_names_its_results_took():
    with tf.Graph().as_default() as graph:
        start = tf.constant(2.0)
        cubed = tf.function(lambda x: tf.while_loop(lambda y: y < 8, lambda y: [y * x], [x]))(start)
        tf.gradients(cubed, start)
    name = cubed[0].op.get_attr("f").name
    (definition,) = [f for f in graph.as_graph_def().library.function if f.signature.name == name]
    names = defined_names(function_graph(graph, name), definition.signature)
    assert names["while"] not in ("while", "while_0")
    assert list(names.values()) == [node.name for node in definition.node_def]


def test_ops_and_generators_without_a_seed_get_one():
    def draws(seed):
        with seeding(seed), tf.Graph().as_default(), tf.compat.v1.Session() as session:
            generator = tf.random.Generator.from_non_deterministic_state()
            drawn = [tf.random.normal([]), tf.random.normal([]), generator.normal([])]
            session.run(tf.compat.v1.global_variables_initializer())
            return session.run(drawn)

    assert draws(1) == draws(1) != draws(2)
    assert len(set(draws(1))) == 3


def test_a_session_can_be_run_again_just_before_it_closes():
    calls, totals = [], []
    with (
        noting_session_calls(calls.append),
        intercepting_session_closes(lambda _, close: (totals.append(calls[-1]()), close())),
        tf.Graph().as_default(),
    ):
        total = tf.Variable(0)
        session = tf.compat.v1.Session()
        session.run(total.initializer)
        session.run(total.assign_add(2))
        session.close()
    assert totals == [4]


def test_the_recorder_leaves_tensorflow_for_the_script_to_import():
    code = "import sys, loopbench.worker.recorder.script; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_method_names_its_arguments_without_self():
    class Model(tf.Module):
        @tf.function
        def step(self, x, rate):
            return x * rate

    assert argument_names(Model().step) == ["x", "rate"]


def test_a_draw_without_a_seed_is_seen_at_its_own_line_through_autograph():
    draws, seeds = [], []

    @tf.function
    def noise():
        return tf.random.normal([])

    with watching_seeds(lambda *_: draws.append(stack_as_written()), lambda *s: seeds.append(s)):
        tf.random.set_seed(None)
        noise()
        tf.random.normal([], seed=1)
    (stack,) = draws
    lines = [linecache.getline(*place).strip() for place in stack if place[0] == __file__]
    assert "return tf.random.normal([])" in lines and seeds == [("tensorflow", None)]
