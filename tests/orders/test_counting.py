"""Counts, listings, samples and lattices against brute force on small random graphs."""

import itertools
import json
import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from loopbench.orders.allowed import Allowed, lattice_of
from loopbench.orders.counting import MOST_MOVES, Counted, Downsets, every_order
from loopbench.orders.events import Event
from loopbench.orders.words import TOO_LARGE
from loopbench.wording import count_json, count_text


def closed(size, edges):
    needs = [0] * size
    for earlier, later in sorted(edges, key=lambda edge: edge[1]):
        needs[later] |= needs[earlier] | 1 << earlier
    return needs


@st.composite
def graphs(draw):
    size = draw(st.integers(0, 7))
    pairs = itertools.combinations(range(size), 2)
    return size, [pair for pair in pairs if draw(st.integers(0, 2)) == 2]


def brute_force(size, edges):
    orders = itertools.permutations(range(size))
    return [list(o) for o in orders if all(o.index(a) < o.index(b) for a, b in edges)]


@given(graphs())
def test_count_listing_and_sample_agree_with_brute_force(graph):
    needs, orders = closed(*graph), brute_force(*graph)
    counted = Counted(needs)
    assert counted.count == len(orders)
    assert Downsets(needs, range(len(needs)), MOST_MOVES).count == len(orders)
    assert sorted(every_order(needs)) == orders
    generator = random.Random(0)
    assert all(counted.sample(generator) in orders for _ in range(10))


@given(graphs(), st.data())
def test_the_lattice_is_every_corner_that_an_order_passes(graph, data):
    size, edges = graph
    labels = data.draw(st.lists(st.sampled_from("ab"), min_size=size, max_size=size))
    edges = [*edges, *itertools.pairwise(n for n in range(size) if labels[n] == "a")]
    events = tuple(Event(label, (n,)) for n, label in enumerate(labels))
    lattice = lattice_of(events, closed(size, edges), sorted(set(labels)))
    if len(set(labels)) < 2:
        assert lattice is None
        return
    passed = {
        tuple(sum(labels[n] == lane for n in order[:length]) for lane in "ab")
        for order in brute_force(size, edges)
        for length in range(size + 1)
    }
    bounds = enumerate(zip(lattice.low, lattice.high, strict=True))
    assert {(k, up) for k, (low, high) in bounds for up in range(low, high + 1)} == passed


@pytest.mark.parametrize(
    "graph",
    [
        (6, [(0, 2), (1, 2), (1, 3), (3, 4), (2, 5), (3, 5)]),  # splits neither way
        (7, [(0, 1), (0, 2), (1, 3), (2, 3), (2, 4), (5, 6)]),  # splits both ways
    ],
)
def test_samples_are_uniform(graph):
    counted, generator = Counted(closed(*graph)), random.Random(1)
    drawn = Counter(tuple(counted.sample(generator)) for _ in range(100 * counted.count))
    assert len(drawn) == len(brute_force(*graph))
    assert chisquare(list(drawn.values())).pvalue > 0.001


def test_structure_is_counted_where_downsets_are_too_many():
    assert Counted([0] * 500).count == math.factorial(500)
    comb = [(2 * k, 2 * k + step) for k in range(99) for step in (1, 2)]
    assert Counted(closed(199, comb)).count == math.prod(range(2, 199, 2))


def test_past_the_limit_there_is_no_count_but_still_a_listing():
    needs = [(1 << max(0, k - 40)) - 1 for k in range(200)]
    allowed = Allowed(tuple(Event("x", (k,)) for k in range(200)), needs)
    assert (allowed.count, allowed.unknown, allowed.sample(3)) == (None, TOO_LARGE, [])
    assert len(set(allowed.listing(50))) == 50


def test_huge_counts_can_be_written_and_read_back():
    assert (count_text(16796), count_text(7 * 10**9000)) == ("16,796", "about 7.00e+9000")
    written = json.dumps([count_json(count) for count in (None, 10**3000, 10**9000)])
    assert json.loads(written) == [None, 10**3000, "1" + "0" * 9000]
