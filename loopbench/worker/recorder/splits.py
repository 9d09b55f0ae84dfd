"""Follows how a program cuts up its datasets, and in which order it reads the parts."""

import weakref
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.pipelines.splits import CUTS, disjoint_pairs
from loopbench.protocol.splits import Split, SplitStep, path_to
from loopbench.worker.graphdef.library import all_nodes
from loopbench.worker.pipelines.lines import Stack, made_by
from loopbench.worker.pipelines.streams import definition_of
from loopbench.worker.sources import source_of
from loopbench.worker.tf_private.datasets import (
    dropping_of,
    input_datasets,
    is_one_for_one,
    length_of,
    positional_step,
    unadapted,
)

_MOST_STEPS, _MOST_PASSES = 400, 10  # the passes are those of one dataset
_MOST_BEGUN = 40  # the same, with those that were left early
_MOST_ORIGINS, _MOST_ALIKE = 12, 2  # the second, of those that one line makes again and again


@dataclass(eq=False)
class Progress:
    """How far the program has come in one pass."""

    taken: int | None = None  # None once it has ended, and where its reads cannot be counted
    graph_calls: int = 0  # each took an element, or several, so the pass is made whole

    def end(self) -> None:
        self.taken, self.graph_calls = None, 0

    @property
    def counted(self) -> int | None:
        return None if self.graph_calls else self.taken


class _Read(NamedTuple):
    """A pass over one run of steps."""

    last: int
    progress: Progress
    later: tuple[SplitStep, ...]  # between that run and the program, the program's end first
    others: tuple[Hashable, ...] = ()  # what each stage there that is no step may drop, or None
    length: int = -1  # of the whole pass, in the program's elements; negative if it is not known

    @property
    def is_rough(self) -> bool:
        calls, taken = self.progress.graph_calls, self.progress.taken or 0
        return bool(self.others or (calls and not 0 <= self.length <= calls + taken))


@dataclass(eq=False)
class _Tree:
    """The steps that start from one origin, by their places among all steps."""

    steps: dict[SplitStep, int] = field(default_factory=dict)  # those that keep no state


@dataclass
class FoundSplit:
    split: Split
    origins: list[tf.data.Dataset]  # of its parts; all hold the same data


class SplitWatch:
    def __init__(self) -> None:
        self._steps: list[SplitStep] = []
        self._made_at: list[Stack] = []
        self._trees: list[_Tree] = []  # of each step
        self._reads: list[_Read] = []
        self._step_of: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._tree_of: weakref.WeakKeyDictionary[Any, _Tree] = weakref.WeakKeyDictionary()
        # An origin may hold much data, so only one that has been cut is kept alive.
        self._origins: dict[_Tree, tf.data.Dataset] = {}

    def on_read(self, dataset: tf.data.Dataset) -> Progress:
        """Notes a pass over each run of steps that the dataset draws on."""
        progress = Progress()
        waiting: list[tuple[tf.data.Dataset, tuple[SplitStep, ...], tuple[Hashable, ...]]]
        waiting = [(dataset, (), ())]
        while waiting and len(self._steps) < _MOST_STEPS:
            end, later, others = waiting.pop(0)
            origin, run = _run_ending_at(end)
            is_cached = any(s.kind == "cache" and stage in self._step_of for stage, s in run)
            if run and self._has_room_for(last := self._add(origin, run)):
                # A later stage may read far enough ahead to fill a cache.
                may_fill = end is not dataset and any(step.kind == "cache" for _, step in run)
                own = Progress() if may_fill else progress
                self._reads.append(_Read(last, own, later, others, length_of(dataset)))
            if not is_cached:
                later += tuple(step for _, step in reversed(run))
                others += (dropping_of(origin),)
                waiting += [(upstream, later, others) for upstream in input_datasets(origin)]
        return progress

    def _has_room_for(self, last: int) -> bool:
        taken = [read.progress.counted for read in self._reads if read.last == last]
        return taken.count(None) < _MOST_PASSES and len(taken) < _MOST_BEGUN

    def on_stop(self) -> None:
        """A program that was stopped has not yet come to the part that it holds out."""
        for dataset in list(made_by):
            if tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
                continue
            if dataset not in self._step_of and (step := positional_step(dataset)):
                origin, run = _run_ending_at(dataset)
                if step.kind in CUTS and origin in self._tree_of:
                    last = self._add(origin, run)
                    if not any(last in path_to(read.last, self._steps) for read in self._reads):
                        self._reads.append(_Read(last, Progress(), (), _dropping_after(dataset)))

    def _add(self, origin: tf.data.Dataset, run: list[tuple[Any, SplitStep]]) -> int:
        tree, last = self._tree_of.setdefault(origin, _Tree()), None
        for stage, unplaced in run:
            step = replace(unplaced, before=last)
            last = self._step_of.get(stage, tree.steps.get(step))
            if last is None:
                last = len(self._steps)
                self._steps.append(step)
                self._made_at.append(made_by.get(stage, ()))
                self._trees.append(tree)
                if step.kind not in ("shuffle", "cache"):
                    tree.steps[step] = last
            self._step_of[stage] = last
        if any(step.kind in CUTS for _, step in run) and len(self._origins) < _MOST_ORIGINS:
            alike = Counter(map(made_by.get, self._origins.values()))
            if alike[made_by.get(origin)] < _MOST_ALIKE:
                self._origins[tree] = origin
        assert last is not None
        return last

    def splits(self, program_file: str) -> Iterator[FoundSplit]:
        if not any(step.kind in ("skip", "shard") for step in self._steps):
            return
        steps = [
            replace(step, source=source_of(stack, program_file))
            for step, stack in zip(self._steps, self._made_at, strict=True)
        ]
        made = [(self._trees[read.last], _as_far_as_read(read, steps)) for read in self._reads]
        alike: dict[int, list[_Tree]] = {}
        for tree, origin in self._origins.items():
            # The parts of an endless stream are a program's way to go on where it left off.
            if origin.cardinality() != tf.data.INFINITE_CARDINALITY:
                alike.setdefault(_fingerprint(origin), []).append(tree)
        for trees in alike.values():
            reads = [last for tree, last in made if tree in trees]
            if pairs := disjoint_pairs(steps, reads):
                origins = [self._origins[tree] for tree in trees]
                ends = zip(self._reads, made, strict=True)
                rough = [last for read, (_, last) in ends if read.is_rough]
                sifted = [(a, b) for a, b in pairs if not self._sieves(a) & self._sieves(b)]
                yield FoundSplit(Split(steps, reads, pairs, rough, sifted), origins)

    def _sieves(self, cut: int) -> set[frozenset[Hashable]]:
        """For each pass through the cut, the later stages that can drop its samples."""
        reads = (read for read in self._reads if cut in path_to(read.last, self._steps))
        return {frozenset(filter(None, read.others)) for read in reads}

    def closeness(self, dataset: tf.data.Dataset, found: FoundSplit) -> int:
        """2 if the dataset reads a part of the split, 1 if only its origin, and else 0."""
        stages = closure([unadapted(dataset)], lambda d: map(unadapted, input_datasets(d)))
        cuts = {step for pair in found.split.pairs for step in pair}
        if any(self._step_of.get(stage) in cuts for stage in stages):
            return 2
        return int(any(origin in stages for origin in found.origins))


def _dropping_after(part: tf.data.Dataset) -> tuple[Hashable, ...]:
    """Of the stages that the program has built on it."""
    choosing = ((stage, dropping_of(stage)) for stage in list(made_by))
    return tuple(
        dropping
        for stage, dropping in choosing
        if dropping and part in closure([stage], lambda d: map(unadapted, input_datasets(d)))
    )


def _as_far_as_read(read: _Read, steps: list[SplitStep]) -> int:
    """The last step of the pass. For one that was left early, it adds a `take` to the steps."""
    if not (count := read.progress.counted):
        return read.last
    for step in read.later:  # any other stage counts as taking one element for each that it gives
        if step.kind in ("batch", "shard"):
            count *= step.numbers[0]
        elif step.kind == "skip":
            count += step.numbers[0]
    if (take := SplitStep("take", (count,), read.last)) not in steps:
        steps.append(take)
    return steps.index(take)


def _run_ending_at(dataset: tf.data.Dataset) -> tuple[Any, list[tuple[Any, SplitStep]]]:
    """The last stage that is no step, and the steps after it. Maps and the like are passed over."""
    run: list[tuple[Any, SplitStep]] = []
    dataset = unadapted(dataset)
    while (step := positional_step(dataset)) or is_one_for_one(dataset):
        if step:
            run.insert(0, (dataset, step))
        dataset = unadapted(input_datasets(dataset)[0])
    return dataset, run


def _fingerprint(dataset: tf.data.Dataset) -> int:
    """Equal for datasets that were made twice from the same arrays or files."""
    try:
        definition = definition_of(dataset)[0]()
    except tf.errors.OpError:
        return id(dataset)
    for _, node in all_nodes(definition):
        node.attr.pop("metadata", None)
    return hash(definition.SerializeToString(deterministic=True))
