"""The order model of programs that really ran."""

import itertools
import math

import pytest

from loopbench.graph.words import TOO_LONG
from loopbench.logs.prints import Printed
from loopbench.orders.events import Event, order_text, parse_order
from loopbench.orders.model import OrderModel
from loopbench.protocol.evidence import TooLong

either_flow = pytest.mark.parametrize("flow", [pytest.param("v1", marks=pytest.mark.slow), "v2"])


def verdict(model, setting, text):
    return model.at(setting).forbidden(parse_order(text, model.events))


@either_flow
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("two_chains", {1: 32, 2: 89, 3: 122, 4: 131, 5: 132, 10: 132}),
        ("branch_on_counter", {1: 1, 2: 512, 3: 4181, 4: 9842, 5: 14041, 10: 16796}),
        ("independent", {1: 1, 2: 34, 3: 268, 4: 1145, 8: math.factorial(8)}),
    ],
)
def test_known_counts(surveyed, name, counts, flow):
    model = surveyed(name, flow=flow).model
    assert {setting: model.at(setting).count for setting in counts} == counts


@either_flow
def test_what_is_listed_is_all_that_is_not_forbidden(surveyed, flow):
    model = surveyed("two_chains", flow=flow).model
    texts = [
        " ".join("k" if place in chosen else "sum" for place in range(10))
        for chosen in itertools.combinations(range(10), 5)
    ]
    for setting in (1, 3, 5):
        passed = {text for text in texts if not verdict(model, setting, text)}
        assert passed == set(map(order_text, model.at(setting).listing()))
        assert max(map(model.in_flight, model.at(setting).listing())) == setting


def test_no_setting_means_the_programs_own(surveyed):
    assert surveyed("two_chains", flow="v2").model.at(None).count == 122


@either_flow
def test_a_forbidden_order_has_its_reasons(surveyed, flow):
    model = surveyed("two_chains", flow=flow).model
    counter_first = "k k k k k sum sum sum sum sum"
    assert verdict(model, 5, counter_first) is None
    window = verdict(model, 4, counter_first)
    assert (window.early, window.needed) == (Event("k", (4,)), Event("sum", (0,)))
    assert [link.reason for link in window.links] == ["window"]
    assert "parallel_iterations=4" in str(window) and "programs.py:" in str(window)

    overtaking = verdict(model, 5, "sum sum k k k k k sum sum sum")
    assert [link.reason for link in overtaking.links] == ["control", "carried value"]
    assert "i < n" in overtaking.links[0].before.source.text
    assert str(overtaking.links[1].before.event) == "k@0"


@either_flow
@pytest.mark.parametrize(
    ("name", "least", "lag"), [("two_chains", 5, 1), ("branch_on_counter", 10, 0)]
)
def test_claims(surveyed, name, least, lag, flow):
    model = surveyed(name, flow=flow).model
    for setting in (1, least - 1, least, 32):
        overlap, finish, overtake = model.at(setting).claims()
        assert (overlap.counter, overlap.holds) == ("k", True)
        assert (finish.holds, finish.from_setting) == (setting >= least, least)
        assert (overtake.holds, overtake.lag) == (True, lag)


def test_no_claims_without_a_counters_lane(surveyed):
    assert surveyed("independent", flow="v2").model.at(4).claims() == []


def test_a_function_chains_its_prints(surveyed):
    model = surveyed("in_function", "function").model
    (order,) = model.at(10).listing()
    assert order_text(order) == "i even j j i j j i even j j"
    assert order[-1] == Event("j", (2, 1))
    swapped = verdict(model, 10, "even i j j i j j i even j j")
    assert "side effect" in [link.reason for link in swapped.links]
    finish = model.at(10).claims()[1]
    assert (finish.counter, finish.holds, finish.from_setting) == ("i", False, None)


@either_flow
def test_each_outer_iteration_has_its_own_inner_setting(surveyed, flow):
    model = surveyed("nested", flow=flow).model
    assert [e.iteration for e in model.events if e.label == "j"] == [(1, 0), (2, 0), (2, 1)]
    # In each outer iteration, i is free among the inner prints and the total that follows them.
    assert model.at(1).count == 2 * (2 * 4) * (4 * 6)
    crossed = "i i j@2.0 j@2.1 y@2.0 y@2.1 j@1.0 y@1.0 i total total total"
    assert verdict(model, 3, crossed) is None
    assert verdict(model, 2, crossed).needed == Event("total", (0,))


def test_a_loop_out_of_scope_keeps_its_own_setting(surveyed):
    model = surveyed("nested", scope="while/while", flow="v1").model
    assert verdict(model, 1, "i i i j j y j y y total total total").early == Event("j", (2, 1))
    assert verdict(model, 1, "i i i j j y y j y total total total") is None


@either_flow
def test_a_gradient_loop_follows_its_forward_loop(surveyed, flow):
    model = surveyed("gradient", flow=flow).model
    assert model.expected_counts == {"i": 4, "forward": 4, "backward": 4}
    assert [model.at(setting).count for setting in (1, 4)] == [2**4, 42]


@either_flow
def test_a_loop_that_never_iterates_has_one_order(surveyed, flow):
    model = surveyed("two_chains", flow=flow, n=0).model
    assert model.at(3).count == 1
    # Grappler takes the body out of a v1 loop, prints and all, which leaves the condition's op.
    assert model.traced or model.identify([]) == model.events == ()


def test_prints_that_share_a_label_get_lanes_of_their_own(surveyed):
    model = surveyed("repeated_label").model
    (order,) = model.at(10).listing()
    assert order_text(order) == "begin" + " 'my x' 'my x#2'" * 3 + " 'my x#3'" * 2
    assert model.expected_counts == {"begin": 1, "my x": 8}
    assert model.in_flight(order) == 1


def test_without_prints_the_events_are_the_ops_in_scope(surveyed):
    model = surveyed("silent", "function", scope="map/while/work").model
    assert (model.traced, model.labels) == (True, ("map/while/work/square",))
    assert (model.at(None).count, model.at(3).count) == (34, 268)


def test_an_eager_program_has_its_one_order(surveyed):
    model = surveyed("two_chains", "eager").model
    assert [order_text(order) for order in model.at(4).listing()] == [" ".join(["k sum"] * 5)]
    assert "program order" in str(verdict(model, 4, "sum k " * 5))


@pytest.mark.slow
def test_a_long_loop_is_checked_though_it_cannot_be_counted(surveyed):
    model = surveyed("independent", n=1000).model
    allowed = model.at(32)
    assert allowed.count is None and "limit" in allowed.unknown
    assert allowed.forbidden([*model.events[:32][::-1], *model.events[32:]]) is None
    assert allowed.forbidden([*model.events[:33][::-1], *model.events[33:]])
    assert model.at(1000).count == math.factorial(1000)


def records(*numbers, text="[{}]"):
    return [Printed("x", text.format(number)) for number in numbers]


def test_records_out_of_turn_are_told_apart_by_their_text(surveyed):
    turns = [1, 0, 2, 3, 4, 5, 7, 6]
    expected = tuple(Event("x", (k,)) for k in turns)
    model = surveyed("independent", flow="v2").model
    assert model.identify(records(*turns)) == expected
    assert model.at(1).forbidden(model.identify(records(*turns), 1))
    assert model.identify(records(*turns[1:])) is None
    assert model.identify(records(*turns[1:], 99)) is None
    noisy = surveyed("independent", text="both").model
    assert noisy.identify(records(*turns, text="[{}][0.5]")) == expected


@pytest.mark.parametrize("text", ["same", "noise"])
def test_text_that_tells_nothing_is_not_guessed_from(surveyed, text):
    program = surveyed("independent", text=text)
    for printed in program.observe(1, calls=4)[0]:
        assert program.model.identify(printed) is None
        assert program.model.identify(printed, 1) == program.model.events


@pytest.mark.parametrize(
    ("name", "mode", "reason"),
    [
        ("compiled", "function", "XLA"),
        ("no_loop", "session", "no loop"),
        ("no_loop", "eager", "no tf.while_loop"),
        ("loop_in_call", "session", "hides the prints in it"),
        ("print_in_call", "session", "hides the prints in it"),
        ("random_length", "session", "the length of the loop at programs.py"),
        ("random_branch", "session", "depends on RandomUniform at programs.py"),
    ],
)
def test_unknown_says_why(surveyed, name, mode, reason):
    model = surveyed(name, mode).model
    assert reason in model.unknown
    allowed = model.at(2)
    assert (allowed.count, allowed.unknown, allowed.checkable) == (None, model.unknown, False)
    assert (model.expected_counts, list(allowed.listing()), allowed.claims()) == (None, [], [])


def test_a_function_that_is_never_inlined_is_seen_when_it_is_the_program(surveyed):
    plain, whole = (surveyed(name, "function").model for name in ("in_function", "kept_whole"))
    assert whole.at(2).count == plain.at(2).count > 0


def test_a_racing_predicate_matters_only_where_it_can_race(surveyed):
    model = surveyed("racing_branch").model
    assert (model.at(1).count, model.expected_counts) == (1, None)
    assert not model.at(2).checkable and "in no fixed order" in model.at(2).unknown


def test_a_branch_that_varies_matters_only_if_it_changes_the_waits(surveyed):
    assert surveyed("random_branch", around="one chain").model.at(4).count == math.comb(8, 4)
    allowed = surveyed("random_branch", around="either chain").model.at(4)
    assert allowed.checkable and "RandomUniform" in allowed.unknown


def test_a_lock_leaves_the_count_unknown(surveyed):
    allowed = surveyed("locked").model.at(3)
    assert allowed.checkable and "MutexLock" in allowed.unknown


def test_damaged_evidence_gives_no_model(surveyed):
    survey = surveyed("two_chains", flow="v2").survey

    def with_trace(trace):
        execution = survey.execution.model_copy(update={"traces": [trace]})
        return OrderModel(survey.model_copy(update={"execution": execution}), None)

    assert "records on stderr do not match" in OrderModel(survey, b"").unknown
    assert with_trace(TooLong(too_long=True)).unknown == TOO_LONG
    trace = survey.execution.traces[0]
    row = next(n for n, (name, _) in enumerate(trace.rows()) if "Print" in name)
    lossy = {
        key: vars(trace)[key][:row] + vars(trace)[key][row + 1 :] for key in ("op", "iteration")
    }
    assert "disagree" in with_trace(trace.model_copy(update=lossy)).unknown
