"""Whether two recorded blocks of real TensorFlow gave the same."""

import numpy as np
import pytest
import tensorflow as tf

import loopbench
from loopbench.journal.changed_results import changed_results
from loopbench.protocol.journal import read_journal
from loopbench.protocol.levers import Tolerance

ROWS = np.random.default_rng(0).normal(size=(16, 8)).astype(np.float32)


def journal_of(block, **options):
    with loopbench.record() as calls:
        alive = block(**options)  # noqa: F841, the journal looks at its variables at the end
    return read_journal(calls.path)


def compared(before, after, **tolerance):
    return changed_results(before, after, Tolerance(**tolerance))


def train(activation=tf.tanh, wrap=tf.function, rate=tf.constant, start=0.1, steps=5):
    weights = tf.Variable(tf.fill([8, 8], start), name="weights")

    @wrap
    def step(size):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((activation(ROWS @ weights) - 0.5) ** 2)
        weights.assign_sub(size * tape.gradient(loss, weights))
        return loss

    for number in range(steps):
        step(rate(0.5 / (1 + number)))
    return weights


@pytest.fixture(scope="module")
def trained():
    return journal_of(train)


@pytest.mark.parametrize(
    ("edit", "likenesses"),
    [
        ({}, {"identical"}),
        ({"rate": float}, {"identical", "close"}),  # it is traced for each step
        ({"wrap": lambda function: function}, {"identical", "close"}),
        ({"activation": lambda x: 2 * tf.sigmoid(2 * x) - 1}, {"close"}),
        ({"activation": tf.sigmoid}, {"different"}),
        ({"activation": tf.sigmoid, "wrap": lambda function: function}, {"different"}),
        ({"steps": 6}, {"different"}),
    ],
)
def test_rounding_is_told_from_another_result(trained, edit, likenesses):
    assert compared(trained, journal_of(train, **edit)).likeness in likenesses


def test_the_tolerance_is_the_users_to_set(trained):
    scaled = journal_of(train, activation=lambda x: 1.001 * tf.tanh(x))
    assert compared(trained, scaled).likeness == "different"
    assert compared(trained, scaled, rtol=0.05).likeness == "close"
    assert compared(trained, scaled, atol=0.05).likeness == "close"


def test_other_starting_weights_are_named(trained):
    telling = compared(trained, journal_of(train, start=0.2)).telling
    assert (telling.variable.state, telling.gap.array.variable) == ("start", "weights:0")


def predict(calls=3, odd=None, shift=0.0):
    table = tf.Variable(tf.ones([1024, 64]))
    look_up = tf.function(lambda added: table + added)
    for number in range(calls):
        added = np.zeros((1024, 64), np.float32)
        if odd and number == odd[0]:
            added[odd[1]] = 1
        look_up(tf.constant(added + shift))
    return table


@pytest.mark.parametrize("odd", [(2, np.s_[777, 33]), (20, np.s_[:, 33])])
def test_a_change_in_a_part_of_a_large_output_shows(odd):
    found = compared(journal_of(predict, calls=22), journal_of(predict, calls=22, odd=odd))
    assert (found.likeness, found.telling.call) == ("different", odd[0])


def test_variables_that_were_never_trained_vouch_for_nothing():
    found = compared(journal_of(predict), journal_of(predict, calls=4))
    assert (found.likeness, found.why_unknown) == ("unknown", "other_calls")


def test_eager_steps_are_not_vouched_for_by_a_graph_call_beside_them():
    def simulate(factor):
        x = tf.function(tf.sin)(ROWS)
        for _ in range(300):
            x = x * factor

    found = compared(*(journal_of(simulate, factor=factor) for factor in (0.9, 0.5)))
    assert (found.likeness, found.why_unknown) == ("unknown", "eager")


def test_a_stopped_run_is_compared_as_far_as_both_came():
    short, long, shifted = (
        journal_of(predict, **options).model_copy(update={"stopped": True})
        for options in ({}, {"calls": 6}, {"calls": 6, "shift": 1.0})
    )
    assert (compared(short, long).likeness, compared(short, long).calls) == ("identical", 3)
    assert compared(short, shifted).likeness == "different"


def test_what_a_call_keeps_for_its_gradient_is_no_result():
    def differentiate(function):
        x = tf.constant(ROWS)
        with tf.GradientTape() as tape:
            tape.watch(x)
            tf.function(function)(x)

    ways = (lambda x: tf.square(x) * 2, lambda x: tf.sin(x) * 0 + x * x + x * x)
    journals = (journal_of(differentiate, function=way) for way in ways)
    assert compared(*journals).likeness in ("identical", "close")


def test_a_journal_does_not_give_away_a_small_array():
    def block():
        bias = tf.Variable(ROWS[0])
        tf.function(lambda: bias + 0)()
        return bias

    text = journal_of(block).without_inputs().model_dump_json()
    assert sum(repr(float(abs(element)))[:8] in text for element in ROWS[0]) == 1  # the largest


def test_a_journal_of_format_1_has_no_results_to_compare(trained):
    assert compared(trained.model_copy(update={"format": 1}), trained).why_unknown == "old_journal"


def serve(warm_up=False, last=tf.sigmoid, name="weights", spare=False, rate=0.1, extra=False):
    spares = [tf.Variable(tf.ones([8, 8]), name=name)] if spare else []
    weights = tf.Variable(tf.fill([8, 8], 0.1), name=name)

    @tf.function
    def step():
        weights.assign_sub(rate * weights)
        return [tf.reduce_sum(weights), *[tf.reduce_max(weights)] * extra]

    answer = tf.function(lambda: last(ROWS @ weights + 1))
    if warm_up:
        answer()
    for _ in range(300):
        step()
    answer()
    return weights, spares


@pytest.fixture(scope="module")
def served():
    return journal_of(serve)


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize(
    ("edit", "likeness"),
    [
        ({"warm_up": True}, "identical"),
        ({"name": "renamed"}, "identical"),
        ({"spare": True}, "identical"),
        ({"extra": True}, "identical"),
        ({"last": tf.nn.relu}, "different"),
        ({"last": tf.nn.relu, "warm_up": True}, "different"),
        ({"name": "renamed", "rate": float("nan")}, "different"),
    ],
)
def test_calls_and_variables_find_their_counterparts(served, edit, likeness, stopped):
    both = (j.model_copy(update={"stopped": stopped}) for j in (served, journal_of(serve, **edit)))
    assert compared(*both).likeness == likeness


def test_runs_that_failed_vouch_for_nothing(served):
    failed = served.model_copy(update={"failure": "ValueError"})
    assert compared(failed, failed).why_unknown == "failed"
