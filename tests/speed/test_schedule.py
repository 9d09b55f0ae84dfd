"""The imagined machine, on made-up steps whose best schedule is known."""

import random
from types import SimpleNamespace

import pytest

from loopbench.speed.predict import schedule
from loopbench.speed.predict.costs import Use
from loopbench.speed.predict.waits import longest_path

WAITS, COMPUTES, LOCKS = Use(0, 0, 1, 1), Use(0, 1, 1, 0), Use(1, 0, 1, 0)
FILLS_FOUR_CORES = Use(0, 1, 4, 0)


def costs_of(uses):
    seconds = [use.locked + use.computing + use.waiting for use in uses]
    return SimpleNamespace(uses=dict(enumerate(uses)), seconds=seconds, call_overhead_s=0.0)


def windowed(count, window):
    return [(step - window,) if step >= window else () for step in range(count)]


@pytest.mark.parametrize(
    ("use", "window", "threads", "cores", "seconds"),
    [
        (WAITS, 1, 16, 2, 12),
        (WAITS, 4, 16, 2, 3),
        (WAITS, 12, 16, 2, 1),
        (WAITS, 12, 3, 2, 4),
        (COMPUTES, 12, 16, 2, 6 / schedule.PACKING),
        (COMPUTES, 2, 16, 8, 6),
        (LOCKS, 12, 16, 8, 12),
        (FILLS_FOUR_CORES, 1, 16, 4, 12),
        (FILLS_FOUR_CORES, 12, 16, 4, 12 / schedule.PACKING),
        (FILLS_FOUR_CORES, 12, 16, 8, 6 / schedule.PACKING),
    ],
)
def test_twelve_steps_of_a_second(use, window, threads, cores, seconds):
    taken = schedule.duration(windowed(12, window), costs_of([use] * 12), threads, cores)
    assert taken == pytest.approx(seconds, abs=0.01)


def test_dispatch_keeps_short_steps_from_gaining_without_limit():
    costs = costs_of([Use(0, 0, 1, 0.001)] * 1000)
    assert schedule.duration([()] * 1000, costs, 1000, 64) >= 1000 * schedule.DISPATCH_S


def test_a_call_too_long_to_play_takes_its_tightest_limit():
    count = 40_000
    taken = schedule.duration(windowed(count, 8), costs_of([WAITS] * count), 4, 2)
    assert taken == pytest.approx(count / 4, rel=0.01)


@pytest.mark.parametrize("seed", range(25))
def test_any_graph_takes_between_its_limits_and_its_serial_time(seed):
    draw = random.Random(seed)
    threads, cores = draw.randint(1, 8), draw.randint(1, 4)
    uses = [Use(draw.random() / 4, draw.random(), 1, draw.random()) for _ in range(40)]
    needs = [tuple(draw.sample(range(n), min(n, draw.randint(0, 2)))) for n in range(40)]
    costs = costs_of(uses)
    least = max(
        longest_path(needs, costs.seconds, range(40))[0],
        sum(costs.seconds) / threads,
        sum(use.cpu for use in uses) / cores,
        sum(use.locked for use in uses),
    )
    taken = schedule.duration(needs, costs, threads, cores)
    assert least - 1e-9 <= taken <= sum(costs.seconds) + 40 * schedule.DISPATCH_S + 1e-9
