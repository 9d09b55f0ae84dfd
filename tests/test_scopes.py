from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import loopbench

NAMES = [
    "net/b1/w:0",
    "net/b1_1/w:0",
    "net/b2/w:0",
    "gen/w:0",
    "generator/w:0",
    "a.b/w:0",
    "axb/w:0",
    "f(/w:0",
]


@pytest.mark.parametrize(
    ("scopes", "places"),
    [
        ("net/b1", [0]),
        (" net/b2/ , net/b1,, ", [0, 2]),
        ("net,net/b1,net", [0, 1, 2]),
        (["gen", "a.b"], [3, 5]),
        ("f(", [7]),
        ("gen/w", [3]),
        ("gen/w:0", [3]),
        (None, range(8)),
        (" , ", range(8)),
    ],
)
def test_whole_parts_match_literally(scopes, places):
    assert loopbench.select(NAMES, scopes) == [NAMES[place] for place in places]


@pytest.mark.parametrize(
    ("scopes", "hint"),
    [
        ("gen,net/b3", "net/b2"),
        ("b1_1", "net/b1_1"),
        ("NET", "net"),
        ("zzzzzz", "outermost scopes"),
    ],
)
def test_a_scope_that_matches_nothing_names_the_nearest(scopes, hint):
    with pytest.raises(loopbench.InputError, match=f"matches nothing.*{hint}"):
        loopbench.select(NAMES, scopes)


def test_things_are_selected_by_their_names_and_once():
    first, twin = SimpleNamespace(name="a/w:0"), SimpleNamespace(name="a/w:0")
    keras_like = SimpleNamespace(name="w", path="b/w")
    assert len(loopbench.select([first, twin, first, keras_like], "a")) == 2
    assert loopbench.select([first, keras_like], "b") == [keras_like]


@given(st.lists(st.sampled_from(["net", "net/b1", "net/b1_1/", " gen", "a.b"]), min_size=1))
def test_a_list_selects_the_union_in_graph_order(scopes):
    union = {name for scope in scopes for name in loopbench.select(NAMES, scope)}
    assert loopbench.select(NAMES, ",".join(scopes)) == [name for name in NAMES if name in union]
