"""The table of op effects, held against every op that the installed TensorFlow has."""

import pytest
import tensorflow  # noqa: F401 (importing it fills the registry)
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session

from loopbench.graph.effects import effect_of, listed_effect, order_inside
from loopbench.protocol.loop_graph import Node


@pytest.fixture(scope="module")
def registry():
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    return {op.name: op for op in op_def_pb2.OpList.FromString(listed).op}


def handles_state(op):
    arguments = (*op.input_arg, *op.output_arg)
    return any(one.is_ref or one.type == types_pb2.DT_RESOURCE for one in arguments)


def may_have_effects(op):
    attributes = any("func" in one.type or one.name == "seed2" for one in op.attr)
    return op.is_stateful or handles_state(op) or attributes


def test_every_op_that_may_have_an_effect_is_classified_or_refused(registry):
    suspects = [name for name, op in registry.items() if may_have_effects(op)]
    assert len(suspects) > 400
    assert [name for name in suspects if listed_effect(name) is None] == []


def test_an_op_that_touches_state_through_a_handle_is_given_one(registry):
    by_handle = ("variable", "table", "iterator", "lock", "tensor array")
    touching = [name for name in registry if (e := listed_effect(name)) and e.state in by_handle]
    assert len(touching) > 100
    # ConsumeMutexLock is given the lock that was taken, and not the mutex.
    assert {name for name in touching if not handles_state(registry[name])} == {"ConsumeMutexLock"}


def test_no_op_that_runs_a_function_passes_for_one_that_does_not(registry):
    running = [name for name, op in registry.items() if any("func" in a.type for a in op.attr)]
    others = {
        name for name in running if listed_effect(name).does not in ("run", "stage", "unknown")
    }
    assert others <= {"_XlaCompile"}  # it compiles the function, and _XlaRun runs it


@pytest.mark.parametrize(
    ("node", "does"),
    [
        (Node("a", "MyCustomOp", "a"), "compute"),
        (Node("a", "MyCustomOp", "a", stateful=True), "unknown"),
        (Node("a", "MyCustomOp", "a", state_inputs=(0,)), "unknown"),
        (Node("a", "MyCustomOp", "a", calls=("body",)), "unknown"),
        (Node("a", "InplaceAdd", "a"), "unknown"),
    ],
)
def test_an_op_is_pure_only_if_nothing_says_otherwise(node, does):
    assert effect_of(node).does == does


def test_the_ops_with_an_order_inside_are_found_by_their_names(registry):
    found = {name: order for name in registry if (order := order_inside(name))}
    assert found["AddN"] == "buffers"
    assert {found[op] for op in ("ScatterSub", "Bincount", "SparseApplyAdagradV2")} == {"threads"}
    assert found.keys().isdisjoint({"ResourceScatterUpdate", "ResourceScatterNdAdd", "AddV2"})
