"""Names the op of each new dataset, and tells of each dataset that is about to be read."""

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
