"""Pipelines as users write them, drained on the real runtime."""

import numpy as np
import pytest
import tensorflow as tf

from loopbench.variants.batch_order import batch_order
from loopbench.worker.pipelines.upstream import is_pipeline

v1 = tf.compat.v1
Dataset = tf.data.Dataset
LABELS = np.arange(22)
DATA = np.stack([LABELS + 0.5, LABELS * 2.0], axis=1)
both_modes = pytest.mark.parametrize("eager", [False, True], ids=["session", "eager"])


def sample(*arrays, epochs=1, shuffle=False, seed=None):
    return v1.train.slice_input_producer(list(arrays), epochs, shuffle, seed)


def counts(result):
    return result.delivered, result.duplicated, result.lost


@pytest.mark.parametrize("pipeline", ["batch", "tf_data"])
def test_one_thread_keeps_source_order_and_drops_the_last_batch(measure, pipeline):
    result = measure(lambda: batch_order(pipeline=pipeline))
    assert counts(result) == (40, 0, 4)
    assert result.lost_reason.startswith("dropped last batch")
    assert result.arrivals == (tuple(range(40)),) * 2
    assert (result.max_displacement, result.repeatable, result.paired) == (0, True, True)


@pytest.mark.parametrize(
    "pipeline", ["batch", pytest.param("shuffle_batch", marks=pytest.mark.slow), "tf_data"]
)
def test_four_threads_deliver_everything_and_are_never_called_repeatable(measure, pipeline):
    result = measure(
        lambda: batch_order(pipeline=pipeline, num_threads=4, allow_smaller_final_batch=True)
    )
    assert counts(result) == (44, 0, 0)
    assert sorted(result.arrivals[0]) == list(range(44))
    assert result.paired and not result.repeatable


def test_positions_are_those_of_the_array_before_any_shuffle(measure):
    def program():
        data, label = sample(DATA, LABELS, shuffle=True, seed=3)
        return v1.train.batch({"data": data, "label": label}, 22)

    with tf.Graph().as_default(), v1.Session() as session:
        expected = session.run(tf.random.shuffle(tf.range(22), seed=3)).tolist()
    result = measure(program)
    assert list(result.arrivals[0]) == expected
    assert result.repeatable


def test_a_shuffle_queue_repeats_only_if_it_holds_all_the_data(measure):
    def program(held):
        return lambda: v1.train.shuffle_batch(sample(LABELS), 11, 64, held, seed=1)

    assert measure(program(30)).repeatable
    assert not measure(program(4)).repeatable


@pytest.mark.slow
def test_separately_shuffled_queues_are_unpaired(measure):
    def program():
        data = v1.train.shuffle_batch(sample(DATA), 11, 64, 30, seed=1)
        return data, v1.train.shuffle_batch(sample(LABELS % 3), 11, 64, 30, seed=2)

    result = measure(program)
    assert result.paired is False
    assert counts(result) == (22, 0, 0)


def test_two_batch_calls_on_one_producer_get_no_verdict(measure):
    def program():
        data, label = sample(DATA, LABELS, epochs=None)
        return v1.train.batch([data], 5), v1.train.batch([label], 5)

    result = measure(program, max_batches=3)
    assert (result.paired, result.max_displacement) == (None, None)
    assert "take turns" in result.notes[0]


@pytest.mark.slow
def test_a_producer_for_each_thread_duplicates(measure):
    result = measure(lambda: v1.train.batch_join([sample(DATA, LABELS) for _ in range(3)], 11))
    assert counts(result) == (66, 44, 0)


def test_a_shard_for_each_thread_does_not(measure):
    result = measure(lambda: v1.train.batch_join([sample(LABELS[i::2]) for i in (0, 1)], 5))
    assert counts(result) == (20, 0, 2)
    assert result.max_displacement is None


def test_an_endless_queue_stops_and_loses_nothing(measure):
    result = measure(lambda: v1.train.batch(sample(DATA, LABELS, epochs=None), 5), max_batches=12)
    assert counts(result) == (60, 0, None)
    assert (result.stopped_at, result.max_displacement) == (12, 0)


def test_an_end_at_the_limit_is_not_a_stop(measure):
    assert measure(lambda: Dataset.range(10).batch(5), True, max_batches=2).stopped_at is None


def test_a_stopped_shuffle_is_traced_far_into_its_source(measure):
    result = measure(lambda: Dataset.range(999).shuffle(999, 1).repeat().batch(9), True, 2, 3)
    first = next(iter(Dataset.range(999).shuffle(999, 1).repeat().batch(27)))
    assert list(result.arrivals[0]) == first.numpy().tolist()


def test_a_threads_error_is_raised_as_itself(measure):
    def decode(label):
        if label == 7:
            raise ValueError("row 7 is corrupt")
        return label

    def program():
        label = tf.numpy_function(decode, sample(LABELS), tf.int64)
        return v1.train.batch([label], 5, num_threads=2, shapes=[()])

    with pytest.raises(tf.errors.InvalidArgumentError, match="row 7 is corrupt"):
        measure(program)


def test_a_table_and_a_one_shot_iterator_are_set_up(measure):
    def program():
        words = [f"w{i}" for i in range(22)]
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, LABELS), -1)
        dataset = Dataset.from_tensor_slices(words).shuffle(22).batch(5, drop_remainder=True)
        batch = v1.data.make_one_shot_iterator(dataset).get_next()
        return batch, table.lookup(batch), tf.size(batch)

    result = measure(program)
    assert counts(result) == (20, 0, 2)
    assert result.paired


def test_ops_that_need_full_batches_leave_losses_unknown(measure):
    result = measure(lambda: v1.train.batch(sample(DATA), 5) + np.full([5, 2], 0.25))
    assert counts(result) == (20, 0, None)
    assert result.max_displacement == 0


@both_modes
def test_a_batch_dropped_in_each_epoch_is_not_disorder(measure, eager):
    result = measure(lambda: Dataset.range(22).batch(5, drop_remainder=True).repeat(2), eager)
    assert counts(result) == (40, 0, 4)
    assert result.max_displacement == 0


@both_modes
def test_zipped_shuffles_are_unpaired(measure, eager):
    def program():
        return Dataset.zip(tuple(Dataset.range(22).shuffle(22, seed) for seed in (1, 2))).batch(5)

    assert measure(program, eager).paired is False


@both_modes
def test_random_augmentation_changes_values_and_moves_nothing(measure, eager):
    def program():
        dataset = Dataset.from_tensor_slices((DATA, LABELS))
        return dataset.map(lambda x, y: (x + tf.random.normal([2], dtype=x.dtype), y)).batch(5)

    result = measure(program, eager)
    assert (result.delivered, result.max_displacement, result.paired) == (22, 0, None)
    assert result.changed == 22


def test_data_drawn_anew_by_each_call_is_compared_with_its_own_build(measure):
    result = measure(lambda: Dataset.from_tensor_slices(np.random.rand(20)).batch(5), True)
    assert (result.max_displacement, result.distinct_orders, result.repeatable) == (0, 1, False)


def test_an_unbatched_dataset_has_a_sample_an_element(measure):
    result = measure(lambda: Dataset.from_tensor_slices(DATA).shuffle(4, seed=1), True)
    assert counts(result) == (22, 0, 0)
    assert result.paired is None


@pytest.mark.parametrize("batch", ["padded_batch", "ragged_batch"])
def test_padding_is_no_part_of_a_sample(measure, batch):
    def program():
        rows = Dataset.from_generator(
            lambda: (np.ones(n) for n in range(1, 13)),
            output_signature=tf.TensorSpec([None], tf.float64),
        )
        return getattr(rows.shuffle(12, seed=1), batch)(5, drop_remainder=True)

    result = measure(program, True)
    assert counts(result) == (10, 0, 2)
    assert result.max_displacement > 0


def test_a_take_after_a_shuffle_is_not_called_duplication(measure):
    result = measure(lambda: Dataset.range(12).repeat().shuffle(60, 1).take(24).batch(4), True)
    assert counts(result) == (24, None, None)


def test_the_reference_does_not_read_the_programs_cache(measure, tmp_path):
    def program():
        return Dataset.range(22).shuffle(22, seed=1).cache(str(tmp_path / "cache")).batch(5)

    assert measure(program, True).max_displacement > 0


def test_a_batch_larger_than_the_data_loses_all_of_it(measure):
    assert counts(measure(lambda: v1.train.batch(sample(LABELS), 50))) == (0, 0, 22)


def test_a_loop_is_not_a_pipeline():
    with tf.Graph().as_default() as graph:
        v1.train.batch(sample(LABELS), 5)
        iterator = v1.data.make_one_shot_iterator(Dataset.range(9))
        total = tf.while_loop(
            lambda n: n < 5, lambda n: [n + iterator.get_next()], [tf.constant(0, tf.int64)]
        )
    assert not is_pipeline([total, None, 3], graph)
    assert not is_pipeline(tf.constant(1), None)


@pytest.mark.slow
@pytest.mark.parametrize(("seeding", "repeatable"), [("pass", None), ("np.random.seed(4)", True)])
def test_the_seed_that_loopbench_gives_numpy_does_not_make_it_repeatable(
    command, seeding, repeatable
):
    text = f"""
        import numpy as np
        import tensorflow as tf

        def batches():
            {seeding}
            return tf.data.Dataset.from_tensor_slices(np.random.permutation(40)).batch(4)
    """
    command.write("feed.py", text)
    (pipeline,) = command.json("check", "feed.py:batches")["pipelines"]
    assert pipeline["repeatable"] is repeatable
    assert ("np.random.seed" in str(pipeline["notes"])) == (not repeatable)


SHUFFLED = "tf.data.Dataset.from_tensor_slices(np.random.permutation(40))"
DRAWN = "tf.data.Dataset.from_generator(lambda: random.sample(range(40), 40), tf.int64)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeding", "source", "repeatable"),
    [("", SHUFFLED, None), ("", DRAWN, None), ("np.random.seed(4)", SHUFFLED, True)],
    ids=["data", "callback", "seeded"],
)
def test_one_runs_draws_do_not_make_a_scripts_pipeline_repeatable(
    command, seeding, source, repeatable
):
    text = f"""
        import random
        import numpy as np
        import tensorflow as tf

        {seeding}
        for batch in {source}.batch(4):
            random.random()  # too late to matter, unless the pipeline draws as it is read
    """
    command.write("feed.py", text)
    (found,) = command.json("run", "feed.py", "--timeout", 100, "--out", "run")["settings"]
    assert found["repeatable"] is repeatable
    assert ("np.random.seed" in str(found["notes"])) == (not repeatable)
