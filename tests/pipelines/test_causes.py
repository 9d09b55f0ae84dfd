"""Each kind of fault gets its stage and its line, and the advised fix ends it.

A race need not show. Its cause is named all the same, and is confirmed only if it did.
"""

import itertools
import time

import numpy as np
import pytest
import tensorflow as tf

v1 = tf.compat.v1
Dataset = tf.data.Dataset
LABELS = np.arange(24)
DATA = np.stack([LABELS + 0.5, LABELS * 2.0], axis=1).astype(np.float32)
both_modes = pytest.mark.parametrize(
    "eager", [pytest.param(False, marks=pytest.mark.slow), True], ids=["session", "eager"]
)


def named(result):
    return [cause.name for cause in result.causes]


def only(result, name, marker):
    """The one cause, which must be at the line that holds the marker."""
    assert named(result) == [name], result
    (cause,) = result.causes
    assert marker in cause.source.text
    assert cause.seen or not cause.confirmed
    return cause


def wait(label):
    time.sleep(0.004 * (label % 5 == 0))
    return label


def uneven(label):
    return tf.ensure_shape(tf.numpy_function(wait, [label], tf.int64), [])


def noisy(x, y):
    return x + tf.random.normal([2]), y


def pairs():
    return Dataset.from_tensor_slices((DATA, LABELS))


@both_modes
def test_a_sound_pipeline_has_no_cause(measure, eager):
    result = measure(lambda: Dataset.range(24).map(uneven, 4).batch(4).prefetch(2), eager)
    assert (named(result), result.max_displacement, result.changed) == ([], 0, 0)
    assert result.to_json()["cause"] is None


@both_modes
def test_racing_random_ops_change_values_and_move_no_sample(measure, eager):
    def program():
        tf.random.set_seed(3)
        return Dataset.range(24).map(
            lambda _: tf.random.normal([50]),
            num_parallel_calls=3,
        )

    result = measure(program, eager)
    cause = only(result, "shared_random", "tf.random.normal")
    assert (result.max_displacement, result.late, result.distinct_orders) == (0, 0, 1)
    assert cause.race and cause.confirmed == bool(result.changed)
    assert "stateless" in cause.fix and ".map(" in cause.stage.text


def test_the_fix_for_racing_random_ops_works(measure):
    def program():
        numbered = pairs().shuffle(24, seed=1).enumerate()
        return numbered.map(
            lambda i, xy: (xy[0] + tf.random.stateless_uniform([2], seed=[i, 0]), xy[1]), 3
        )

    result = measure(program, True)
    assert result.repeatable and result.paired is not False
    assert not any(cause.race for cause in result.causes)


@both_modes
def test_augmented_samples_are_followed_through_a_shuffle(measure, eager):
    def program():
        tf.random.set_seed(3)
        return pairs().shuffle(24).map(noisy, 3).batch(5, drop_remainder=True)

    result = measure(program, eager)
    assert set(named(result)) == {"shared_random", "dropped_batch", "shuffle"}
    assert (result.lost, result.duplicated) == (4, 0) and result.paired is not False
    assert result.max_displacement > 0 and result.distinct_orders == 1


@pytest.mark.slow
def test_a_generator_in_a_variable_is_shared_too(measure):
    def program():
        generator = tf.random.Generator.from_seed(1)
        return pairs().shuffle(24, 1).map(lambda x, y: (x + generator.normal([2]), y), 3)

    result = measure(program, True)
    assert named(result) == ["shared_random", "shuffle"]
    assert result.paired is not False and result.max_displacement > 0


def test_python_state_is_blamed_only_if_values_vary(measure):
    def program():
        count = itertools.count()

        def stamp(label):
            wait(label)
            return np.int64(next(count))

        return Dataset.range(24).map(lambda x: (x, tf.numpy_function(stamp, [x], tf.int64)), 4)

    result = measure(program, True)
    assert named(result) == (["shared_state"] if result.changed else [])
    assert result.max_displacement == 0
    assert result.paired is None or not result.changed


@both_modes
def test_random_ops_without_a_seed_are_no_race(measure, eager):
    cause = only(measure(lambda: pairs().map(noisy), eager), "unseeded_random", "random.normal")
    assert cause.confirmed and not cause.race


def test_unseeded_python_is_not_laid_on_a_stage(measure):
    def program():
        def jitter(x):
            return x + np.random.default_rng().random()

        return Dataset.range(9).map(lambda x: tf.numpy_function(jitter, [x], tf.float64), 2)

    assert not only(measure(program, True), "python_random", "numpy_function").race


@both_modes
def test_the_one_map_of_two_that_may_reorder_is_named(measure, eager):
    def program():
        dataset = Dataset.range(24).map(uneven, num_parallel_calls=4)
        return dataset.map(uneven, num_parallel_calls=4, deterministic=False)

    result = measure(program, eager)
    cause = only(result, "parallel_map", "deterministic=False")
    assert cause.confirmed == bool(result.max_displacement)
    assert (result.changed, result.lost) == (0, 0)


def test_an_option_makes_an_interleave_reorder(measure):
    def program():
        options = tf.data.Options()
        options.deterministic = False
        shards = Dataset.range(4).interleave(
            lambda n: Dataset.range(6 * n, 6 * n + 6).map(uneven), 4, num_parallel_calls=4
        )
        return shards.with_options(options)

    only(measure(program, True), "parallel_interleave", ".interleave(")


def test_a_shuffle_does_not_hide_a_race_behind_it(measure):
    def program():
        return Dataset.range(24).shuffle(8, seed=1).map(uneven, 4, deterministic=False)

    result = measure(program, True)
    assert named(result) == ["parallel_map", "shuffle"]
    assert [cause.race for cause in result.causes] == [True, False]


@both_modes
def test_a_shuffle_before_a_zip_parts_the_samples(measure, eager):
    def program():
        data = Dataset.from_tensor_slices(DATA).shuffle(24, seed=1)
        return Dataset.zip((data, Dataset.range(24))).shuffle(24, seed=2).batch(4)

    result = measure(program, eager)
    assert named(result) == ["shuffle_before_zip", "shuffle"]
    first = result.causes[0]
    assert "seed=1" in first.source.text and first.confirmed and not first.race


def test_a_count_added_after_a_shuffle_parts_nothing(measure):
    result = measure(lambda: pairs().shuffle(24, seed=1).enumerate(), True)
    assert (named(result), result.paired) == (["shuffle"], None)
    assert result.max_displacement > 0


RATINGS = tuple(np.random.default_rng(0).integers(0, n, 600) for n in (9, 12, 5))


@pytest.mark.parametrize(
    "program",
    [
        lambda: Dataset.from_tensor_slices(RATINGS).shuffle(600, 1).take(200).batch(8),
        lambda: Dataset.from_tensor_slices(RATINGS).shuffle(600, 1).batch(2),
        lambda: Dataset.range(24).shuffle(24, 1).batch(8).map(lambda x: (x, tf.roll(x, 1, 0))),
        lambda: Dataset.zip(Dataset.range(24), pairs()).shuffle(24, 1).enumerate(),
        lambda: Dataset.zip(*(Dataset.from_tensor_slices(c).shuffle(600, 1) for c in RATINGS)).take(
            200
        ),
    ],
    ids=["split", "stopped", "paired later", "zipped first", "one seed"],
)
def test_pairs_that_the_copy_lacks_need_not_be_mismatched(measure, program):
    result = measure(program, True, max_batches=60)
    assert result.paired is not False and not (result.lost or result.duplicated)
    assert not any(cause.seen and cause.symptom == "mismatched" for cause in result.causes)


def test_a_shuffle_before_a_zip_is_suspected_where_pairs_cannot_be_seen(measure):
    def program():
        data = Dataset.from_tensor_slices(DATA).shuffle(24, seed=1)
        return Dataset.zip(data, Dataset.range(24)).take(9)

    assert not only(measure(program, True), "shuffle_before_zip", ".shuffle(").confirmed


def test_a_shuffle_before_a_zip_is_seen_through_augmentation(measure):
    def program():
        data = Dataset.from_tensor_slices(DATA).shuffle(24, seed=1)
        return Dataset.zip(data, Dataset.range(24)).map(noisy)

    first = measure(program, True).causes[0]
    assert (first.name, first.confirmed) == ("shuffle_before_zip", True)


def test_values_that_vary_always_get_a_cause(measure):
    def program():
        generator = tf.random.Generator.from_seed(1)
        first = Dataset.range(200).map(lambda _: generator.normal([])).prefetch(4)
        return first.map(lambda x: x + generator.normal([]))

    result = measure(program, True, max_batches=200)
    assert not result.changed or named(result) == ["unknown"]


def test_a_one_shot_iterator_keeps_the_line_of_its_shuffle(measure):
    def program():
        dataset = v1.data.Dataset.range(24).shuffle(24)
        return v1.data.make_one_shot_iterator(dataset).get_next()

    assert only(measure(program), "unseeded_shuffle", ".shuffle(").confirmed


def test_get_next_for_each_part_takes_two_samples(measure):
    def program():
        iterator = v1.data.make_one_shot_iterator(pairs())
        return iterator.get_next()[0], iterator.get_next()[1]

    result = measure(program)
    assert result.paired is False and only(result, "separate_fetches", "get_next").confirmed


def producer(kind, **more):
    names = [f"{kind}{n}" for n in range(24)]
    return v1.train.string_input_producer(names, 4, **{"shuffle": False} | more)


def test_threads_that_read_two_producers(measure):
    def program(threads):
        parts = [producer("scan").dequeue(), producer("outline").dequeue()]
        return v1.train.batch(parts, 8, num_threads=threads)

    result = measure(lambda: program(3))
    (cause,) = (cause for cause in result.causes if cause.symptom == "mismatched")
    assert cause.name == "two_producers" and "num_threads=threads" in cause.source.text
    assert cause.confirmed == (result.paired is False)
    assert "shuffle" not in (cause.why + cause.fix).lower()
    assert named(measure(lambda: program(1))) == []


def test_two_producers_that_shuffle_need_no_threads_to_come_apart(measure):
    def program():
        queues = producer("scan", shuffle=True, seed=1), producer("outline", shuffle=True, seed=2)
        return v1.train.batch([queue.dequeue() for queue in queues], 8)

    assert set(named(measure(program))) == {"shuffle_before_zip"}


def test_enqueuing_threads_reorder(measure):
    def program():
        (label,) = v1.train.slice_input_producer([LABELS], 1, shuffle=False)
        return v1.train.batch([uneven(label)], 4, num_threads=4)

    result = measure(program)
    cause = only(result, "enqueue_threads", "num_threads=4")
    assert cause.confirmed == bool(result.max_displacement)


def test_a_producer_for_each_thread(measure):
    def program():
        return v1.train.batch_join([[producer("scan").dequeue()] for _ in range(2)], 8)

    assert only(measure(program), "producer_per_thread", "batch_join").confirmed


def test_two_batches_on_one_producer_are_named_from_the_graph(measure):
    def program():
        data, label = v1.train.slice_input_producer([DATA, LABELS], shuffle=False)
        return v1.train.batch([data], 4), v1.train.batch([label], 4)

    result = measure(program, max_batches=3)
    assert not only(result, "shared_producer", "v1.train.batch").confirmed


@both_modes
def test_a_dropped_batch_has_its_line(measure, eager):
    result = measure(lambda: pairs().batch(5, drop_remainder=True), eager)
    assert only(result, "dropped_batch", "drop_remainder").confirmed


def test_a_filter_on_random_numbers_is_not_frozen_into_an_endless_wait(measure):
    def program():
        kept = Dataset.range(24).repeat().shuffle(8, 1)
        return kept.filter(lambda _: tf.random.uniform([], seed=1) < 0.3)

    assert measure(program, True, max_batches=10).stopped_at == 10


def jittered(rows):
    return rows + tf.random.normal(tf.shape(rows))


def looping(inner, outer):
    def each_row(row):
        return tf.map_fn(jittered, row, parallel_iterations=inner)

    tf.random.set_seed(3)
    batches = Dataset.from_tensor_slices(DATA).batch(8)
    return batches.map(lambda rows: tf.map_fn(each_row, rows, parallel_iterations=outer))


@both_modes
@pytest.mark.parametrize("settings", [(10, 10), (1, 10)])
def test_a_loop_that_draws_is_a_stage_with_all_the_loops_around_the_op(measure, eager, settings):
    result = measure(lambda: looping(*settings), eager)
    cause = only(result, "loop_in_map", "tf.random.normal")
    outer, inner = cause.loops
    assert "each_row, rows" in outer.text and "jittered, row" in inner.text
    assert cause.race and cause.stage == outer and cause.confirmed == bool(result.changed)
    assert result.max_displacement == 0


def test_loops_that_take_turns_are_no_stage(measure):
    result = measure(lambda: looping(1, 1), True)
    assert (named(result), result.repeatable) == ([], True)


@pytest.mark.parametrize("stateful", [True, False])
def test_python_in_a_loop_races_only_if_it_claims_to_keep_no_state(measure, stateful):
    def program():
        count = itertools.count()

        def stamp(label):
            wait(label)
            return np.int64(next(count))

        def stamped(label):
            return tf.ensure_shape(tf.numpy_function(stamp, [label], tf.int64, stateful), [])

        return Dataset.range(24).batch(12).map(lambda labels: tf.map_fn(stamped, labels))

    result = measure(program, True)
    assert named(result) == (["loop_in_map"] if result.changed else [])
    assert not (stateful and result.changed)


def test_a_loop_that_draws_until_it_succeeds_is_never_frozen(measure):
    def redrawn(n):
        return n, tf.while_loop(
            lambda x: x < 0.999, lambda _: [tf.random.uniform([])], [0.0], None, 1
        )

    def program():
        tf.random.set_seed(3)
        return Dataset.range(12).shuffle(12).map(redrawn)

    result = measure(program, True)
    assert result.repeatable and not any(remark.kind == "frozen" for remark in result.remarks)


@pytest.mark.parametrize(
    ("build", "next_pass"),
    [
        (lambda: pairs().shuffle(24, 1).map(noisy).batch(4), "reordered"),
        (lambda: pairs().shuffle(24, 1).take(12), "different"),
        (lambda: pairs().shuffle(24, 1).cache(), "same"),
        (lambda: pairs().shuffle(24, reshuffle_each_iteration=False), "same"),
    ],
)
def test_two_passes_over_one_dataset(measure, build, next_pass):
    assert measure(build, True).next_pass == next_pass
