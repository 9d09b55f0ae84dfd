"""The spellings of an order, and iterations in flight."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopbench.errors import InputError
from loopbench.graph.in_flight import in_flight
from loopbench.orders.events import Event, order_text, parse_order, sightings

EVENTS = [Event(label, (k,)) for k in range(3) for label in "ix"]


def most_open(events, loops=None):
    return in_flight(sightings(events, loops or defaultdict(lambda: ["outer", "inner"])))


def test_spellings():
    assert order_text(EVENTS) == "i x i x i x"
    mixed = parse_order("x@2 i x  i\ni x", EVENTS)
    assert order_text(mixed) == "x@2 i@0 x@0 i@1 i@2 x@1"
    odd = [Event("a@1", ()), Event("my x", (1, 2)), Event("my x", (0, 3))]
    assert order_text(odd) == "'a@1' 'my x'@1.2 'my x'@0.3"


@given(st.dictionaries(st.text(max_size=5), st.integers(0, 2), max_size=3), st.data())
def test_any_order_is_read_back(depths, data):
    events = {
        Event(label, iteration)
        for label, depth in depths.items()
        for iteration in data.draw(st.lists(st.tuples(*[st.integers(0, 11)] * depth), max_size=3))
    }
    order = tuple(data.draw(st.permutations(sorted(events))))
    assert parse_order(order_text(order), sorted(events)) == order


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("i x i x i", "has 2 of x, but a call has 3"),
        ("", "has 0 of i"),
        ("i x i x i y", "The labels are: i, x"),
        ("i x i x i X", "Did you mean x"),
        ("i@0 i@0 i x x x", "i@0 twice"),
        ("i@7 i i x x x", "Name each of i@0 to i@2 once"),
        ("i@-1 i i x x x", "cannot be read at i@-1"),
        ("i 'x i", "cannot be read at 'x"),
        ("i @1", "cannot be read at @1"),
    ],
)
def test_a_bad_order_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_order(text, EVENTS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("x i x i i x", 1), ("i i x x i x", 2), ("i i i x x x", 3), ("x@2 i i i x x", 3)],
)
def test_in_flight(text, expected):
    assert most_open(parse_order(text, EVENTS)) == expected


def test_in_flight_keeps_loops_apart():
    assert most_open([]) == most_open([Event("done", ())]) == 1
    assert most_open([Event("j", (i, j)) for i in range(3) for j in range(5)]) == 1
    swapped = [Event("j", (0, 3)), Event("j", (1, 0)), Event("j", (0, 0))]
    assert most_open(swapped) == 4
    assert most_open(swapped, {"j": ["outer", None]}) == 2
    siblings = [Event(label, (k,)) for label in "ab" for k in range(4)]
    assert most_open(siblings, {"a": ["first"], "b": ["second"]}) == 1
