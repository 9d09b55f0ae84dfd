"""Counts the elements that a program takes from each iterator, since it may leave a pass early."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from loopbench.worker.recorder.splits import Progress
from loopbench.worker.tf_private.datasets import dataset_read_by, handle_of


class ProgressWatch:
    def __init__(self) -> None:
        self._beginning: tuple[int, Progress] | None = None  # after the id of its dataset
        self._under_way: dict[int, Progress] = {}  # by the id of its iterator's handle

    def on_pass(self, dataset: tf.data.Dataset, progress: Progress) -> None:
        """Comes just before the iterator is made, if the pass has one."""
        self._beginning = id(dataset), progress

    def on_iterator(self, iterator: Any) -> None:
        beginning, self._beginning = self._beginning, None
        if beginning and beginning[0] == id(dataset_read_by(iterator)):
            self._under_way[key := id(handle_of(iterator))] = beginning[1]
            weakref.finalize(iterator, self._under_way.pop, key, None)

    def on_next(self, iterator: Any, read: Callable[[], Any]) -> Any:
        if not (progress := self._under_way.get(id(handle := handle_of(iterator)))):
            return read()
        progress.taken = (progress.taken or 0) + 1
        try:
            return read()
        except tf.errors.OutOfRangeError:
            self._under_way.pop(id(handle), progress).end()
            raise

    def on_graph_call(self, tensors: Iterable[Any]) -> None:
        """Takes the handles of iterators, among any other tensors."""
        for key in self._under_way.keys() & map(id, tensors) if self._under_way else ():
            self._under_way.get(key, Progress()).graph_calls += 1

    def on_stop(self) -> None:
        """The program would have gone on with the passes that are under way."""
        while self._under_way:
            self._under_way.popitem()[1].end()
