"""What a journal holds of a block of real TensorFlow, whatever its timing."""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import loopbench
from loopbench.journal.account import account_of
from loopbench.journal.costs import RunCosts
from loopbench.protocol.journal import read_journal
from loopbench.protocol.recording import read_recording
from loopbench.speed.whole_run.building import needless_building
from loopbench.worker.journal.ledger import Ledger
from loopbench.worker.recorder import counting
from loopbench.worker.recorder.counting import CallTally, RepeatCount
from loopbench.worker.sources import source_of, stack_of


def journal_of(block):
    with loopbench.record() as calls:
        block()
    return read_journal(calls.path)


def of_kind(journal, kind):
    return [activity for activity in journal.activities if activity.kind == kind]


def traces_in(journal):
    traced = (activity for activity in of_kind(journal, "tracing") if activity.traces)
    return max(traced, key=lambda activity: activity.count)


class Options:
    pass


@pytest.mark.parametrize(
    ("make", "argument", "how"),
    [
        (lambda n: n / 2, "given", "value"),
        (lambda n: tf.ones([n]), "given", "shape"),
        (lambda n: Options(), "given", "object"),
        (lambda n: [tf.ones([])] * (n + 1), "given", "structure"),
        (lambda n: {"same": tf.ones([]), "ids": tf.ones([n])}, "given['ids']", "shape"),
    ],
)
def test_a_retrace_names_the_argument_and_how_it_changed(make, argument, how):
    function = tf.function(lambda x, given: x + 1)
    values = [make(n) for n in range(4)]
    traced = traces_in(journal_of(lambda: [function(tf.ones([]), value) for value in values]))
    assert traced.count == 4 and not traced.traces.remade
    changes = {(change.argument, change.position, change.how) for change in traced.traces.changes}
    assert changes == {(argument, 1, how)}


@pytest.mark.parametrize("sets_size", [True, False])
def test_xla_compiling_for_a_new_value_is_no_graph_time(sets_size):
    @tf.function(jit_compile=True)
    def total(n):
        return tf.reduce_sum(tf.sin(tf.cast(tf.range(n) if sets_size else n, tf.float32)))

    journal = journal_of(lambda: [total(tf.constant(n)) for n in (3, 4, 5, 6, 3, 4)])
    assert sum(a.count for a in of_kind(journal, "compiling")) == (4 if sets_size else 1)
    changes = [drag.change.how for drag in needless_building(RunCosts(journal))]
    assert changes == ["size"] * sets_size


@pytest.mark.parametrize("has_later_map", [True, False])
def test_a_stage_before_a_full_shuffle_is_blamed_only_if_no_other_could_be_slow(has_later_map):
    def load(n):
        time.sleep(0.03)
        return n

    def block():
        rows = tf.data.Dataset.range(8).map(lambda n: tf.numpy_function(load, [n], tf.int64))
        if has_later_map:
            rows = rows.map(lambda n: n + 1)
        list(rows.shuffle(100))

    (pipeline,) = (a.pipeline for a in of_kind(journal_of(block), "input") if a.pipeline)
    if not pipeline.stages:
        pytest.skip("this TensorFlow gives no times for stages")
    blamed = pipeline.suspects or [pipeline.slowest]
    assert len(blamed) == 1 + has_later_map and "load" in blamed[-1].source.text


def test_each_part_of_a_call_over_several_lines_keeps_its_line():
    @tf.function
    def spread(x):
        return tf.map_fn(
            lambda item: tf.sin(item) * len(f"é{abs(2)}"),
            tf.cos(x)[1:],
            parallel_iterations=1,
        )

    journal_of(lambda: spread(tf.ones([3])))
    graph = spread.get_concrete_function(tf.ones([3])).graph
    (loop,) = (op for op in graph.get_operations() if op.type.endswith("While"))
    ops = [*graph.get_operations(), *loop._body_graph.get_operations()]
    texts = {op.type: source_of(stack_of(op), __file__).text for op in ops if stack_of(op)}
    assert "tf.sin" in texts["Sin"] and "tf.sin" in texts["Mul"] and "tf.cos" in texts["Cos"]
    assert "tf.map_fn" in texts[loop.type]


def test_a_function_that_is_made_again_is_blamed_where_it_is_made():
    def block():
        for _ in range(4):
            doubled = tf.function(lambda x: 2 * x)
            doubled(tf.ones([]))

    traces = traces_in(journal_of(block)).traces
    assert (traces.remade, traces.changes) == (3, [])
    assert traces.made_at.text.startswith("doubled = tf.function(")


def test_a_loop_over_time_is_unrolled_and_one_over_layers_is_not():
    weights = [tf.Variable(1.0) for _ in range(70)]

    @tf.function(autograph=False)
    def over_time(x):
        for _ in range(70):
            x = tf.tanh(x * weights[0])
        return x

    @tf.function(autograph=False)
    def over_layers(x):
        for weight in weights:
            x = tf.tanh(x * weight)
        return x

    unrolled = traces_in(journal_of(lambda: over_time(tf.ones([])))).traces.unrolled
    assert (unrolled.iterations, unrolled.loop.header.text) == (70, "for _ in range(70):")
    assert traces_in(journal_of(lambda: over_layers(tf.ones([])))).traces.unrolled is None


def test_a_session_s_growth_is_told_from_a_new_session():
    def growing():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.constant(1.0)
            for _ in range(4):
                more = tf.sin(x)
                session.run(more)

    def reopening():
        with tf.Graph().as_default():
            x = tf.constant(1.0)
            for _ in range(4):
                with tf.compat.v1.Session() as session:
                    session.run(x)

    grown, reopened = (traces_in(journal_of(block)).traces for block in (growing, reopening))
    assert (grown.added_at.text, grown.added_ops) == ("more = tf.sin(x)", 1)
    assert (reopened.added_at, reopened.remade) == (None, 3)


def test_calls_and_variables_are_summarised_alike_in_two_runs():
    def block():
        total = tf.Variable(0.0, name="total")
        add = tf.function(lambda x: total.assign_add(tf.reduce_sum(x)))
        for step in range(3):
            add(tf.fill([2], float(step)))
        kept.append(total)

    kept = []
    first, second = journal_of(block), journal_of(block)
    assert [(c.inputs[0].mean, c.outputs[0].mean) for c in first.calls] == [(0, 0), (1, 2), (2, 6)]
    assert [(v.after, v.values[0][1].mean) for v in first.variables] == [(0, 0), (2, 2), (3, 6)]
    assert [call.outputs for call in first.calls] == [call.outputs for call in second.calls]
    assert {x.digest for call in first.without_inputs().calls for x in call.inputs} == {None}


def test_reading_a_session_s_variables_is_no_call_of_the_program_s():
    with loopbench.record() as calls, tf.Graph().as_default(), tf.compat.v1.Session() as session:
        count = tf.Variable(0)
        step = count.assign_add(1)
        session.run(count.initializer)
        for _ in range(20):
            session.run(step)
    assert read_recording(calls.path).graph_calls == 21
    points = read_journal(calls.path).variables
    assert [(point.after, point.values[0][1].mean) for point in points] == [(2, 1), (16, 15)]


def test_a_call_that_raises_is_noted_and_its_error_reaches_the_program():
    checked = tf.function(lambda x: tf.debugging.check_numerics(x, "bad"))

    def block():
        checked(tf.constant(1.0))
        with pytest.raises(tf.errors.InvalidArgumentError):
            checked(tf.constant(np.nan))

    assert [call.raised for call in journal_of(block).calls] == [None, "InvalidArgumentError"]


def test_many_calls_are_counted_and_few_are_kept():
    add, one = tf.function(lambda x: x + 1), tf.ones([])
    journal = journal_of(lambda: [add(one) for _ in range(2048)])
    (call,) = of_kind(journal, "graph")
    assert (call.count, len(call.first), len(call.last)) == (2048, 4, 32)
    assert len(journal.calls) == 256 + 3 * 8
    account = account_of(RunCosts(journal))
    assert account.step.count == 2048
    assert sum(part.seconds for part in account.parts) == pytest.approx(account.seconds)


def test_a_pipeline_is_known_by_its_last_line_and_steps_by_their_gradient():
    def block():
        weight = tf.Variable(1.0)
        rows = tf.data.Dataset.range(12, output_type=tf.float32).batch(2).cache()
        for x in rows:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(weight * x)
            tape.gradient(loss, weight)

    journal = journal_of(block)
    (wait,) = of_kind(journal, "input")
    assert wait.pipeline.is_cached and wait.pipeline.source.text.startswith("rows = ")
    assert [gradient.count for gradient in of_kind(journal, "gradient")] == [6]


def test_the_switch_interval_is_put_back():
    before = sys.getswitchinterval()
    journal_of(lambda: [tf.sin(1.0) for _ in range(3000)])
    assert sys.getswitchinterval() == before


def test_samples_are_thinned_and_keep_their_time():
    ledger = Ledger(0.0)
    for n in range(20_000):
        ledger.add_sample((n / 100, 0.01, "python" if n % 2 else "eager", (), False))
    assert len(ledger.samples) < 2048
    assert sum(sample[1] for sample in ledger.samples) == pytest.approx(200)


def test_a_typical_call_is_one_of_those_that_take_most_of_the_time():
    tally = CallTally(None, saved_s=0.01)
    for seconds in [0.01] * 6 + [0.2] * 3:
        tally.add(seconds)
    assert tally.is_saved_untypical
    tally.saved_s = 0.15
    assert not tally.is_saved_untypical


def test_eager_ops_are_enough_only_after_a_while_with_no_new_line(monkeypatch):
    clock = iter([0, 600, 601, 602, 603, 604, 605, 606, 607, 608])
    monkeypatch.setattr(counting, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    repeats = RepeatCount(patience_s=4)
    new = [True, False, False, True, False, False, False, False]
    found = [repeats.add_op(is_new) for is_new in new]
    assert found == [False] * 7 + [True]
