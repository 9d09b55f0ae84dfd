"""Which dependencies are missing, and that adding them leaves one order."""

import math

import pytest


def gaps(model, setting=None):
    return [(gap.kind, gap.earlier.label, gap.later.label) for gap in model.missing(setting)]


def test_a_dependency_on_the_op_after_a_print_orders_nothing(surveyed):
    model = surveyed("in_blocks", n=12).model
    assert model.at(None).count == math.factorial(12)
    assert [model.first_texts[label] for label in model.labels] == [f"[{k}]" for k in range(12)]
    pairs = zip(model.labels, model.labels[1:], strict=False)
    assert gaps(model) == [("misplaced", *pair) for pair in pairs]
    first = model.missing(None)[0]
    assert "tf.identity" in first.source.text and "v1.Print" in first.later.source.text


def test_a_dependency_that_reaches_that_op_through_a_constant(surveyed):
    assert gaps(surveyed("sum_in_block").model) == [("misplaced", "a", "b")]


def test_prints_made_inside_their_blocks_have_one_order(surveyed):
    model = surveyed("in_blocks", made="inside").model
    assert (model.at(None).count, gaps(model)) == (1, [])


def test_the_order_that_was_meant_goes_before_the_order_of_making(surveyed):
    assert gaps(surveyed("in_blocks", n=3, backwards=True).model) == [
        ("misplaced", "part#3", "part#2"),
        ("misplaced", "part#2", "part"),
    ]


@pytest.mark.parametrize(("grouped", "kind"), [(False, "absent"), (True, "joined")])
def test_prints_with_no_dependency_between_them(surveyed, grouped, kind):
    model = surveyed("unlinked", grouped=grouped).model
    assert (model.at(None).count, gaps(model)) == (6, [(kind, "a", "b"), (kind, "b", "c")])


@pytest.mark.parametrize("flow", ["v1", "v2"])
def test_each_fix_in_a_loop_removes_its_own_gap(surveyed, flow):
    lacking = [("misplaced", "i", "x"), ("next_iteration", "x", "i"), ("across_loop", "x", "end")]
    for fixes in range(4):
        model = surveyed("mended_loop", flow=flow, fixes=fixes).model
        assert gaps(model) == lacking[fixes:]
        assert (model.at(None).count == 1) == (fixes == 3)


@pytest.mark.parametrize("flow", ["v1", "v2"])
@pytest.mark.parametrize("name", ["two_chains", "branch_on_counter", "nested"])
def test_the_edges_that_tensorflow_adds_are_not_blamed(surveyed, name, flow):
    model = surveyed(name, flow=flow).model
    for setting in (1, 4):
        kinds = {kind for kind, *_ in gaps(model, setting)}
        assert not kinds & {"misplaced", "joined"}
        assert bool(kinds) == (model.at(setting).count != 1)


@pytest.mark.parametrize("mode", ["function", "eager"])
def test_other_modes_keep_prints_in_program_order(surveyed, mode):
    model = surveyed("unlinked", mode=mode).model
    assert (model.at(None).count, model.labels, gaps(model)) == (1, ("a", "b", "c"), [])
