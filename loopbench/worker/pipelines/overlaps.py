"""Counts the samples that the parts of a split share, by making the program's passes again.

The split's steps are put on a dataset of numbers that stand for the origin's elements. So maps
are left out: no image is decoded, and no augmentation can disguise a sample.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import PipelineReading
from loopbench.protocol.splits import Overlap, Split, SplitStep, path_to
from loopbench.worker.pipelines.reference import FAILURES
from loopbench.worker.pipelines.samples import SampleNumbering
from loopbench.worker.pipelines.streams import DatasetFeed, PipelineChange

_AT_ONCE = 4096  # numbers that are fetched together
_Samples = Counter[Any]
_Passes = list[tuple[list[int], _Samples]]  # the steps that each went through, and what it gave


class _OutOfTime(Exception):
    pass


class _Mover(NamedTuple):
    source: Source | None
    is_shuffle: bool


def overlaps(split: Split, feed: DatasetFeed, until: float) -> list[Overlap]:
    """The worst pair for each set of stages that can reorder. `until` is on the monotonic clock."""
    origin = _Origin(feed, until)
    passes: _Passes = []
    steadied: _Passes = []
    with contextlib.suppress(_OutOfTime, *FAILURES):
        if origin.survey():
            passes += _replayed(split, origin, steady=False)
    found = {pair: _overlap(split, pair, origin, passes) for pair in split.pairs}
    if any(overlap.leaked for overlap in found.values()):
        with contextlib.suppress(_OutOfTime, *FAILURES):
            steadied = list(_replayed(split, origin, steady=True))
    worst: dict[object, Overlap] = {}
    for pair, overlap in sorted(found.items(), key=lambda item: item[1].leaked or 0):
        is_cached = any(split.steps[n].kind == "cache" for n in _shared_steps(split, pair))
        if overlap.leaked is not None or overlap.is_sifted or (overlap.movers and not is_cached):
            cured = _overlap(split, pair, origin, steadied).leaked == 0
            worst[overlap.movers] = replace(overlap, cured=cured and bool(overlap.leaked))
    return list(worst.values())


class _Origin:
    """The dataset that a split starts from, as a dataset of numbers."""

    def __init__(self, feed: DatasetFeed, until: float) -> None:
        self._feed, self._until = feed, until
        self._traits = traits = feed.traits()
        self._numbering = SampleNumbering(traits)
        self._change = PipelineChange(frozen=not traits.chooses_at_random and feed.can_freeze())
        self._moving = {
            n: stage
            for n, stage in enumerate(traits.stages or ())
            if stage.reshuffles or stage.overtakes
        }
        self.movers = [_Mover(s.source, s.kind == "shuffle") for s in self._moving.values()]
        self._size = 0
        self._elements: list[list[Any]] = []  # the samples that each number stands for
        self.held: _Samples | None = None  # if samples are known by value: how many have each

    def survey(self) -> bool:
        """Whether its samples can be followed."""
        self._copy, traits = self._feed.built(self._change), self._traits
        is_steady = not (self._moving or traits.python or traits.random)
        if is_steady and not traits.batched:
            self._size = self._count()
            return True
        first, second = list(self._pass(self._copy)), list(self._pass(self._copy))
        if first == second and not self._moving:
            self._size = len(first)
            self._elements = [[(n, row) for row in range(len(e))] for n, e in enumerate(first)]
            return True
        self.held, again = (Counter(x for e in read for x in e) for read in (first, second))
        if self.held == again and not self._moving:
            suspect = traits.python or traits.state
            self.movers = [_Mover(suspect.source if suspect else None, False)]
        return self.held == again

    def numbers(self, steady: bool) -> tf.data.Dataset:
        if self.held is None:
            return tf.data.Dataset.range(self._size)
        copy = self._copy
        if steady:
            copy = self._feed.built(replace(self._change, sequential=frozenset(self._moving)))

        def numbered() -> Iterator[int]:
            with contextlib.suppress(_OutOfTime):  # the reader looks at the clock too
                for element in self._pass(copy):
                    self._elements.append(element)
                    yield len(self._elements) - 1

        spec = tf.TensorSpec((), tf.int64)
        return tf.data.Dataset.from_generator(numbered, output_signature=spec)

    def samples(self, numbers: tf.data.Dataset) -> _Samples:
        found: _Samples = Counter()
        while numbers.element_spec.shape.rank:
            numbers = numbers.unbatch()
        for batch in numbers.batch(_AT_ONCE):
            self._require_time()
            arrived = batch.numpy().tolist()
            found.update(
                (x for n in arrived for x in self._elements[n]) if self._elements else arrived
            )
        self._require_time()
        return found

    def _count(self) -> int:
        assert (dataset := self._copy.dataset) is not None
        if (count := int(dataset.cardinality())) >= 0:
            return count
        count = 0
        for batch in dataset.map(lambda *_: 0).batch(_AT_ONCE // 16):
            self._require_time()
            count += len(batch)
        return count

    def _pass(self, feed: DatasetFeed) -> Iterator[list[Any]]:
        with feed.open() as stream:
            for element in stream:
                self._require_time()
                self._numbering.add(reading := PipelineReading(), element)
                yield list(zip(*reading.columns, strict=True))

    def _require_time(self) -> None:
        if time.monotonic() > self._until:
            raise _OutOfTime


def _replayed(split: Split, origin: _Origin, steady: bool) -> Iterator[tuple[list[int], _Samples]]:
    """Each step is built once, so that a shuffle and a cache remember the earlier passes."""
    built: dict[int | None, tf.data.Dataset] = {None: origin.numbers(steady)}
    for read in split.reads:
        for n in (path := path_to(read, split.steps)):
            if n not in built:
                built[n] = _applied(split.steps[n], built[split.steps[n].before], steady)
        yield path, origin.samples(built[read])


def _applied(step: SplitStep, dataset: tf.data.Dataset, steady: bool) -> tf.data.Dataset:
    if step.kind == "batch":
        return dataset.batch(step.numbers[0], drop_remainder=bool(step.numbers[1]))
    if step.kind != "shuffle":
        apply: Callable[..., tf.data.Dataset] = getattr(dataset, step.kind)
        return apply(*step.numbers)
    size, reshuffles, seed, seed2 = (step.numbers[0], False, 1, 1) if steady else step.numbers
    # Dataset.shuffle would mix the seeds with this process's own.
    variant = tf.raw_ops.ShuffleDatasetV3(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=size,
        seed=seed,
        seed2=seed2,
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        reshuffle_each_iteration=bool(reshuffles),
        output_types=[tf.int64],
        output_shapes=[dataset.element_spec.shape],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


def _overlap(split: Split, pair: tuple[int, int], origin: _Origin, passes: _Passes) -> Overlap:
    whole = {step: _longest_passes(step, passes) for step in pair}
    trained, held_out = pair
    if all(whole.values()) and whole[trained][0].total() < whole[held_out][0].total():
        trained, held_out = held_out, trained
    movers = list(dict.fromkeys([*origin.movers, *_shuffles(split, pair)]))
    overlap = Overlap(
        split.steps[held_out].source,
        split.steps[trained].source,
        tuple(mover.source for mover in movers),
        all(mover.is_shuffle for mover in movers),
    )
    if not all(whole.values()):
        return overlap
    most: _Samples = Counter()
    for samples in whole[trained]:
        most |= samples

    def leaked(samples: _Samples) -> int:
        # Equal samples of the source may lie on both sides. Only what exceeds them has leaked.
        held = origin.held or Counter()
        return sum(max(0, n + most[x] - held.get(x, 1)) for x, n in samples.items())

    overlap = replace(overlap, samples=whole[held_out][0].total())
    if (count := max(map(leaked, whole[held_out]))) and pair in split.sifted:
        return replace(overlap, is_sifted=True)
    is_rough = any(set(pair) & set(path_to(read, split.steps)) for read in split.rough)
    return replace(overlap, leaked=count, is_estimate=bool(count) and is_rough)


def _longest_passes(step: int, passes: _Passes) -> list[_Samples]:
    """Those through the step, less any that only looked at its first few elements."""
    through = [samples for path, samples in passes if step in path]
    longest = max((samples.total() for samples in through), default=0)
    return [samples for samples in through if samples.total() == longest]


def _shared_steps(split: Split, pair: tuple[int, int]) -> set[int]:
    return set(path_to(pair[0], split.steps)) & set(path_to(pair[1], split.steps))


def _shuffles(split: Split, pair: tuple[int, int]) -> Iterator[_Mover]:
    """Those before the cuts that reshuffle, or that only one of the parts goes through."""
    shared = _shared_steps(split, pair)
    for n in sorted({n for cut in pair for n in path_to(cut, split.steps)}):
        step = split.steps[n]
        if step.reshuffles or (step.kind == "shuffle" and n not in shared):
            yield _Mover(step.source, True)
