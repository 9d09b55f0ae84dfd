"""Names the op of each new dataset, tells of each that is read, and intercepts the reading."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("see datasets being made and read"):
    from tensorflow.python.data.ops import dataset_ops
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator

_READS = ("_next_internal", "get_next_as_optional")
OnDataset = Callable[[tf.data.Dataset], None]


@contextlib.contextmanager
def naming_datasets(name: Callable[[tf.data.Dataset, bytes], bytes]) -> Iterator[None]:
    """While open, the op of each new dataset is named `name(dataset, the name that it has)`."""
    with assuming("name a dataset's op"):
        original = dataset_ops.DatasetV2._metadata.fget

    def metadata(dataset: tf.data.Dataset) -> Any:
        found = original(dataset)
        found.name = name(dataset, found.name)
        return found

    with patched(dataset_ops.DatasetV2, "_metadata", property(metadata)):
        yield


@contextlib.contextmanager
def watching_dataset_reads(on_dataset: OnDataset) -> Iterator[None]:
    with assuming("see datasets being read"):
        iterate = _reading_hook(OwnedIterator._create_iterator, 1, on_dataset)
        reduce = _reading_hook(tf.data.Dataset.reduce, 0, on_dataset)
    with (
        patched(OwnedIterator, "_create_iterator", iterate),
        patched(tf.data.Dataset, "reduce", reduce),
    ):
        yield


def _reading_hook(original: Any, place: int, on_dataset: OnDataset) -> Any:
    """`place` is that of the dataset among the arguments."""

    @functools.wraps(original)
    def read(*args: Any, **kwargs: Any) -> Any:
        on_dataset(args[place])
        return original(*args, **kwargs)

    return tf.autograph.experimental.do_not_convert(read)


@contextlib.contextmanager
def intercepting_iterators(
    on_iterator: Callable[[Any], None], on_next: Callable[[Any, Callable[[], Any]], Any]
) -> Iterator[None]:
    """`on_iterator` is told of each new eager iterator. `on_next` runs in place of each read."""
    with assuming("see datasets being read"):
        create = OwnedIterator._create_iterator
        reads = {name: getattr(OwnedIterator, name) for name in _READS}

    @functools.wraps(create)
    def creating(iterator: Any, dataset: tf.data.Dataset) -> None:
        create(iterator, dataset)
        if tf.executing_eagerly():
            on_iterator(iterator)

    def reading(original: Any) -> Any:
        @functools.wraps(original)
        def read(iterator: Any) -> Any:
            if not tf.executing_eagerly():
                return original(iterator)
            return on_next(iterator, functools.partial(original, iterator))

        return read

    with contextlib.ExitStack() as patches:
        patches.enter_context(patched(OwnedIterator, "_create_iterator", creating))
        for name, original in reads.items():
            patches.enter_context(patched(OwnedIterator, name, reading(original)))
        yield
