"""What TensorFlow really does never leaves the model."""

import pytest

from loopbench.orders.model import OrderModel

QUICK = [("branch_on_counter", "v1"), ("independent", "v2"), ("nested", "v2")]
STEADY = [
    *(
        pytest.param(
            name, "session", {"flow": flow}, marks=() if (name, flow) in QUICK else pytest.mark.slow
        )
        for name in ("branch_on_counter", "independent", "nested", "branches", "gradient")
        for flow in ("v1", "v2")
    ),
    pytest.param("branches", "function", {}, marks=pytest.mark.slow),
    ("in_function", "function", {}),
]
RANDOM = ("random_branch", "session", {"around": "either chain"})


@pytest.mark.parametrize("setting", [1, 3])
@pytest.mark.parametrize(("name", "mode", "params"), [*STEADY, RANDOM])
def test_free_calls_stay_inside_the_model(surveyed, name, mode, params, setting):
    program = surveyed(name, mode, **params)
    model, (calls, trace) = program.model, program.observe(setting)
    assert model.at(setting).checkable and calls
    for records in calls:
        order = model.identify(records, setting)
        assert sorted(order) == sorted(model.events)
        assert model.at(setting).forbidden(order) is None
        assert model.in_flight(order) <= setting
    ops = OrderModel(program.survey, None)
    order = ops.identify_trace(trace, setting)
    if name == "random_branch":  # another call runs other ops
        assert order is None and "RandomUniform" in ops.unknown
    elif name == "nested" and setting > 1:  # a trace does not name the outer iteration
        assert order is None and ops.at(setting).checkable
    else:
        assert sorted(order) == sorted(ops.events)
        assert ops.at(setting).forbidden(order) is None


def test_a_trace_names_the_ops_of_a_silent_program(surveyed):
    program = surveyed("silent", "function", scope="map/while/work")
    order = program.model.identify_trace(program.observe(3, calls=2)[1])
    assert sorted(order) == sorted(program.model.events)
    assert program.model.at(3).forbidden(order) is None


@pytest.mark.parametrize(("name", "mode", "params"), STEADY)
def test_the_steps_account_for_the_surveyed_calls(surveyed, name, mode, params):
    program = surveyed(name, mode, **params)
    unrolled = program.model.unrolled
    one_at_a_time = dict.fromkeys(unrolled.graph.loops, 1)
    assert unrolled.rows_in(program.survey.execution.traces[0]) == [
        step.row for step in unrolled.steps
    ]
    for trace in program.survey.execution.traces:
        rows = unrolled.rows_in(trace)
        assert sorted(row for row in rows if row is not None) == list(range(len(trace.op)))
        latest = []
        for number, row in enumerate(rows):
            edges = [] if number in unrolled.undecided else unrolled.before(number, one_at_a_time)
            ready = max((latest[earlier] for earlier, _ in edges), default=-1)
            assert row is None or ready < row
            latest.append(ready if row is None else row)
