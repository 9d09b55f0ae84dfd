"""The parts of a split are accused of sharing samples only where they do, by the right count."""

import math
import random

import numpy as np
import pytest
import tensorflow as tf

from loopbench.worker.pipelines.lines import noting_datasets
from loopbench.worker.pipelines.overlaps import overlaps
from loopbench.worker.pipelines.streams import feed_of
from loopbench.worker.recorder.splits import SplitWatch

Dataset = tf.data.Dataset


@pytest.fixture(autouse=True)
def _with_lines():
    with noting_datasets():
        yield


def rows():
    return Dataset.range(60)


def mixed(**options):
    return rows().shuffle(60, seed=2, **options)


def fixed():
    return mixed(reshuffle_each_iteration=False)


def cut(dataset, count=48):
    return dataset.take(count), dataset.skip(count)


def shards(dataset):
    return dataset.shard(3, 2), dataset.shard(3, 0)


def kept(dataset):
    """Goes by value, so the split's origin comes after it."""
    return dataset.filter(lambda _: True)


def augmented(n):
    return tf.cast(n, tf.float32) + tf.random.normal([])


def found(reads, stopped=False, until=math.inf):
    watch = SplitWatch()
    for dataset in reads:
        watch.on_read(dataset)
    if stopped:
        watch.on_stop()
    return [
        overlap
        for split in watch.splits(__file__)
        for overlap in overlaps(split.split, feed_of(split.origins[0], None, 2, __file__), until)
    ]


def numbers(dataset):
    return {int(n) for element in dataset for n in np.ravel(element)}


def of_parity(dataset, parity):
    return dataset.filter(lambda n: n % 2 == parity)


def test_parts_that_later_filters_keep_apart_are_not_accused():
    train, held_out = cut(mixed())
    (overlap,) = found([of_parity(train, 0), of_parity(held_out, 1)])
    assert (overlap.leaked, overlap.is_sifted, overlap.cured) == (None, True, False)


@pytest.mark.parametrize(
    "stage",
    [
        lambda part: of_parity(part, 0),
        lambda part: part.interleave(lambda n: Dataset.from_tensors(n).repeat(2)),
    ],
)
def test_a_leak_behind_the_same_stage_on_both_sides_is_an_estimate(stage):
    (overlap,) = found([stage(part) for part in cut(mixed())])
    assert overlap.leaked and overlap.is_estimate
    (overlap,) = found([stage(part) for part in cut(fixed())])
    assert (overlap.leaked, overlap.is_estimate) == (0, False)


@pytest.mark.parametrize("parity", [0, 1])
def test_the_filter_of_a_part_that_a_stopped_script_has_yet_to_read_counts(parity):
    train, held_out = cut(mixed())
    train, held_out = of_parity(train, 0), of_parity(held_out, parity)
    (overlap,) = found([train], stopped=True)
    assert overlap.is_sifted == bool(parity)


LEAKY = {
    "plain": lambda: cut(mixed()),
    "later stages": lambda: [part.map(abs, 2).batch(5).prefetch(1) for part in cut(mixed())],
    "batches": lambda: cut(mixed().map(abs).batch(4), 12),
    "one batch held out": lambda: cut(mixed().batch(12), 1)[::-1],
    "small buffer": lambda: cut(rows().shuffle(6, seed=2)),
    "shards": lambda: shards(mixed())[::-1],
    "cache before": lambda: cut(mixed().cache()),
    "cache after": lambda: [part.cache() for part in cut(mixed())],
    "shuffled again": lambda: [part.shuffle(9, seed=1) for part in cut(mixed())],
    "a shuffle each": lambda: (rows().shuffle(60, 1).take(48), rows().shuffle(60, 2).skip(48)),
    "built twice": lambda: (mixed().take(48), mixed().skip(48)),
    "of unknown length": lambda: cut(kept(rows()).shuffle(60, seed=2)),
    "batched origin": lambda: cut(kept(rows().batch(4)).shuffle(15, seed=2), 12),
    "version 1": lambda: cut(tf.compat.v1.data.Dataset.range(60).shuffle(60, seed=2)),
}


@pytest.mark.parametrize("name", LEAKY)
def test_the_count_is_what_the_program_itself_sees(name):
    train, held_out = LEAKY[name]()
    passes = [(numbers(train), numbers(held_out)) for _ in range(2)]
    trained = passes[0][0] | passes[1][0]
    (overlap,) = found([train, held_out] * 2)
    assert overlap.leaked == max(len(held & trained) for _, held in passes) > 0
    assert overlap.samples == len(passes[0][1])
    assert overlap.cured and all("shuffle(" in mover.text for mover in overlap.movers)


@pytest.mark.parametrize(
    "upstream",
    [
        lambda: rows().shuffle(60),
        lambda: kept(mixed()),
        lambda: mixed().map(augmented).batch(4).unbatch(),
        lambda: (
            Dataset.range(15).shuffle(15, 1).flat_map(lambda n: Dataset.range(4 * n, 4 * n + 4))
        ),
    ],
    ids=["no seed", "filtered", "augmented", "files"],
)
def test_other_upstreams_that_reshuffle(upstream):
    (overlap,) = found(cut(upstream()) * 5)
    assert overlap.leaked and overlap.samples == 12 and overlap.cured
    assert "shuffle(" in overlap.movers[0].text


def test_a_generator_that_shuffles():
    def samples():
        yield from random.sample(range(60), 60)

    source = Dataset.from_generator(samples, output_signature=tf.TensorSpec((), tf.int64))
    (overlap,) = found(cut(source) * 5)
    assert overlap.leaked and not overlap.by_shuffle and not overlap.cured


def test_sources_that_are_mixed_anew_for_each_pass():
    sources = [Dataset.range(30), Dataset.range(30, 60)]
    mixture = Dataset.sample_from_datasets(sources, seed=1, rerandomize_each_iteration=True)
    (overlap,) = found(cut(mixture, 30) * 9)
    assert overlap.leaked and not overlap.by_shuffle


def test_three_parts():
    train, rest = cut(mixed(), 40)
    (overlap,) = found([train, *cut(rest, 10)])
    assert overlap.leaked and overlap.samples in (10, 20)


def test_a_part_that_was_not_read_counts_only_if_the_program_was_stopped():
    train, _held_out = cut(mixed())
    assert found([train]) == []
    assert found([train], stopped=True)[0].leaked


def test_without_time_the_leak_is_only_possible():
    (overlap,) = found(cut(mixed()), until=0)
    assert overlap.leaked is None and overlap.movers
    assert found(cut(fixed()), until=0) == []


def filled_cache():
    cached = mixed().cache()
    train, held_out = cut(cached)
    return train.take(1), cached, train, held_out


def folds():
    data = rows()
    orders = [data.shuffle(60, seed, reshuffle_each_iteration=False) for seed in (1, 2, 3)]
    return [part for order in orders for part in cut(order)]


SOUND = {
    "one order": lambda: cut(fixed()),
    "one order, no seed": lambda: cut(rows().shuffle(60, reshuffle_each_iteration=False)),
    "one order, built twice": lambda: (fixed().take(48), fixed().skip(48)),
    "one order, shards": lambda: shards(fixed()),
    "split first": lambda: [part.shuffle(60) for part in cut(rows())],
    "duplicates": lambda: cut(Dataset.from_tensor_slices([1, 2, 3] * 20)),
    "duplicates by value": lambda: cut(kept(mixed().map(lambda _: 7))),
    "other data": lambda: (mixed().take(48), Dataset.range(60, 120).shuffle(60, 2).skip(48)),
    "endless": lambda: (lambda data: (data.take(9), data.skip(9).take(9)))(mixed().repeat()),
    "peeks": lambda: (lambda data: (data.take(1), data.skip(1).take(1), data))(mixed()),
    "short epoch": lambda: (lambda data: (data.take(1), data.take(20), data))(mixed()),
    "filled cache": filled_cache,
    "folds": folds,
}


@pytest.mark.parametrize("name", SOUND)
def test_no_false_accusation(name):
    assert all(overlap.leaked == 0 for overlap in found([*SOUND[name]()] * 2))
