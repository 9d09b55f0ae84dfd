import threading
import time

import numpy as np
import pytest
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.pipelines.array_batches import batches
from loopbench.pipelines.batching import PIPELINES

DATA = np.arange(44.0).reshape(22, 2)
LABELS = np.arange(22)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    deadline = time.monotonic() + 5
    while left := [t for t in set(threading.enumerate()) - before if "QueueRunner" in t.name]:
        assert time.monotonic() < deadline, left
        time.sleep(0.01)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(("smaller", "count"), [(False, 40), (True, 44)])
def test_threads_keep_pairs_and_duplicate_nothing(pipeline, smaller, count):
    found = batches(
        [DATA, LABELS],
        batch_size=5,
        pipeline=pipeline,
        num_epochs=2,
        shuffle=True,
        num_threads=4,
        allow_smaller_final_batch=smaller,
    )
    data, labels = map(np.concatenate, zip(*found, strict=True))
    assert len(labels) == count
    assert np.bincount(labels).max() == 2
    assert (data == DATA[labels]).all()


@pytest.mark.parametrize("pipeline", ["batch", "tf_data"])
def test_a_single_array_comes_back_bare_and_in_order(pipeline):
    found = list(batches(LABELS, batch_size=11, pipeline=pipeline))
    assert np.concatenate(found).tolist() == LABELS.tolist()


def test_a_batch_has_the_form_of_the_arrays():
    (only,) = next(batches([LABELS], batch_size=2))
    assert only.tolist() == [0, 1]
    named = next(batches({"word": ["a", "bc"], "n": [1, 2]}, batch_size=2))
    assert {key: value.tolist() for key, value in named.items()} == {
        "word": [b"a", b"bc"],
        "n": [1, 2],
    }


@pytest.mark.parametrize("pipeline", ["batch", "tf_data"])
def test_a_seed_repeats_a_shuffle_at_one_thread(pipeline):
    def order():
        return next(batches(LABELS, batch_size=22, pipeline=pipeline, shuffle=True, seed=0))

    assert order().tolist() == order().tolist() != LABELS.tolist()


def test_leaving_an_endless_pipeline_ends_its_threads():
    for _ in batches(LABELS, batch_size=5, num_epochs=None, num_threads=4):
        break
    with batches(LABELS, batch_size=5, num_epochs=None) as endless:
        next(endless)
    assert next(endless, None) is None


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_threads_error_is_not_the_end_of_the_data(pipeline):
    def check(label):
        with tf.control_dependencies([tf.debugging.Assert(tf.not_equal(label, 7), ["bad row"])]):
            return tf.identity(label)

    with pytest.raises(tf.errors.InvalidArgumentError, match="bad row"):
        list(batches(LABELS, batch_size=5, pipeline=pipeline, preprocess=check))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ([DATA, LABELS[:5]], {}, r"arrays\[0\] has 22, arrays\[1\] has 5"),
        ([], {}, "no samples"),
        ({}, {}, "no samples"),
        (3, {}, "single int"),
        ([[[1], [2, 3]]], {}, "not an array"),
        (np.array([None, 1]), {}, "Python objects"),
        (LABELS, {"batch_size": 0}, "batch_size is 0"),
        (LABELS, {"num_threads": 1.5}, "num_threads is 1.5"),
        (LABELS, {"num_epochs": True}, "num_epochs is True"),
        (LABELS, {"shuffle": "no"}, "true or false"),
        (LABELS, {"pipeline": "tfdata"}, "Did you mean tf_data"),
        (LABELS, {"min_after_dequeue": 3}, "no effect"),
        (LABELS, {"pipeline": "shuffle_batch", "min_after_dequeue": 32}, "Raise capacity"),
    ],
)
def test_bad_input_is_refused_at_the_call(arrays, options, message):
    with pytest.raises(InputError, match=message):
        batches(arrays, **{"batch_size": 5} | options)
