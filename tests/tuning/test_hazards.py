"""What a graph shows of the ways in which XLA and vectorising go wrong."""

import pytest
import tensorflow as tf

from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Levers, Rewrite
from loopbench.speed.options.reasons import failed
from loopbench.speed.options.safety import hazard_to
from loopbench.worker.graphdef.hazards import hazards_of
from loopbench.worker.recorder.function_call import FunctionCall
from loopbench.worker.recorder.saving import catalogue_call
from loopbench.worker.tf_private.patch_function_calls import intercepting_function_calls

ROWS, SIZES = tf.reshape(tf.range(12.0), [3, 4]), tf.constant([2, 2, 2])
XLA = Levers(rewrite=Rewrite(jit_compile=True))


def read(function):
    """The function's hazards, and the levers that vectorise and compile its loops."""
    seen = []

    def on_call(*made):
        seen.append(catalogue_call(call := FunctionCall(*made), __file__))
        return call.run()

    with intercepting_function_calls(on_call):
        tf.function(function)(ROWS, SIZES)
    lines = tuple(loop.source for loop in seen[0].loops)
    batch, alone = Rewrite(vectorized=lines), Rewrite(compiled=lines)
    return hazards_of(seen[0].catalogue), Levers(rewrite=batch), Levers(rewrite=alone)


def kind(levers, hazards):
    return getattr(hazard_to(levers, hazards), "kind", None)


def mapped(each):
    return lambda rows, sizes: tf.map_fn(each, (rows, sizes), fn_output_signature=tf.float32)


@pytest.mark.parametrize(
    ("function", "ruled_out_by"),
    [
        (mapped(lambda pair: tf.reduce_sum(pair[0][: pair[1]])), "sized_by_data"),
        (mapped(lambda pair: tf.reduce_sum(tf.slice(pair[0], [0], [pair[1]]))), "sized_by_data"),
        (
            mapped(lambda pair: tf.reduce_sum(tf.boolean_mask(pair[0], pair[0] > 1))),
            "sized_by_data",
        ),
        (lambda rows, sizes: tf.map_fn(tf.norm, tf.boolean_mask(rows, sizes > 1)), "maybe_empty"),
        (mapped(lambda pair: pair[0][pair[1]] + tf.reduce_sum(ROWS[pair[1], :2])), None),
        (lambda rows, sizes: tf.map_fn(lambda row: row[: sizes[0]], rows), None),
        (mapped(lambda pair: tf.reduce_sum(tf.ones(tf.shape(pair[0])))), None),
    ],
)
def test_vectorising_needs_one_size_for_all_iterations(function, ruled_out_by):
    hazards, vectorised, _ = read(function)
    assert kind(vectorised, hazards) == ruled_out_by


def growing(rows, sizes):
    kept = tf.TensorArray(tf.float32, 2, dynamic_size=True)
    for i in tf.range(3):
        kept = kept.write(i, rows[i])
    return kept.stack()


def checked_after(rows, sizes):
    return tf.debugging.check_numerics(tf.scan(tf.add, rows), "bad")


def asserted_inside(rows, sizes):
    for i in tf.range(3):
        tf.debugging.assert_positive(sizes[i])


@pytest.mark.parametrize(
    ("function", "whole", "alone"),
    [
        (growing, "growing_array", "growing_array"),
        (checked_after, "guard", None),
        (asserted_inside, "guard", "guard"),
        (lambda rows, sizes: tf.scan(tf.add, rows), None, None),
    ],
)
def test_xla_is_ruled_out_only_for_the_code_that_holds_the_hazard(function, whole, alone):
    hazards, _, loops_alone = read(function)
    assert (kind(XLA, hazards), kind(loops_alone, hazards)) == (whole, alone)


def test_an_index_rules_out_xla_once_the_program_catches_errors():
    hazards, *_ = read(lambda rows, sizes: tf.gather(rows, sizes))
    assert kind(XLA, hazards) is None
    assert kind(XLA, [*hazards, Hazard("caught", None)]) == "caught"


def test_a_value_that_sets_a_size_rules_out_xla_if_some_calls_cannot_be_run():
    hazards, *_ = read(lambda rows, sizes: rows[: sizes[0]])
    assert kind(XLA, hazards) is None
    assert kind(XLA, [*hazards, Hazard("unseen_calls", None)]) == "new_sizes"


def test_a_gradients_sizes_do_not_count_as_values():
    def slope(rows, sizes):
        with tf.GradientTape() as tape:
            tape.watch(rows)
            total = tf.reduce_sum(tf.scan(tf.multiply, rows)[-1])
        return tape.gradient(total, rows)

    assert kind(XLA, [*read(slope)[0], Hazard("unseen_calls", None)]) is None


def test_an_assertion_rules_out_vectorising_which_checks_only_the_first_row():
    def checked(row):
        tf.debugging.assert_positive(row)
        return row * 2

    hazards, vectorised, _ = read(lambda rows, sizes: tf.map_fn(checked, rows + 1))
    assert kind(vectorised, hazards) == "guard"
    at_once = tf.function(lambda rows: tf.vectorized_map(checked, rows))
    assert at_once(tf.constant([1.0, -1.0]))[1] == -2


def lengthening(rows, sizes):
    ids = sizes
    for i in tf.range(3):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(ids, tf.TensorShape([None]))])
        ids = tf.concat([ids, [i]], 0)
    return ids


def test_the_tensor_that_xla_fails_on_is_named():
    assert failed("s32[3] vs. s32[4]", XLA, read(lengthening)[0]).startswith("`ids` grows in each")
