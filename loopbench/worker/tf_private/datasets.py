"""What a dataset is made from, and which dataset an iterator reads."""

from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.eager import resource_behind
from loopbench.worker.tf_private.patching import live_objects
from loopbench.worker.tf_private.protos import DatasetMetadata

with assuming("import the internals of tf.data"):
    from tensorflow.python.data.ops import iterator_ops


def handle_of(iterator: Any) -> tf.Tensor:
    with assuming("find an iterator's resource"):
        return iterator._iterator_resource


def dataset_read_by(iterator: Any) -> tf.data.Dataset | None:
    """None for an iterator that a tf.function returned."""
    return getattr(iterator, "_dataset", None)


def flat_specs(dataset: tf.data.Dataset) -> list[tf.TensorSpec]:
    with assuming("read the types of a dataset's elements"):
        return list(map(tf.TensorSpec, dataset._flat_shapes, dataset._flat_types))


def dataset_name(node: Any) -> bytes:
    with assuming("name a dataset's op"):
        given = node.attr["metadata"].s if "metadata" in node.attr else b""
        return DatasetMetadata.FromString(given).name


def input_datasets(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    with assuming("find what a dataset is made from"):
        return list(dataset._inputs())


def functions_of(dataset: tf.data.Dataset) -> list[Any]:
    """The concrete functions that this one stage runs."""
    with assuming("find the functions of a dataset"):
        return [wrapper.function for wrapper in dataset._functions()]


def iterated_datasets() -> dict[str, tf.data.Dataset | None]:
    """The dataset that each eager iterator reads, by the name of the iterator's resource."""
    with assuming("find the dataset behind an iterator"):
        handles = (
            (iterator._iterator_resource, iterator)
            for iterator in live_objects(iterator_ops.OwnedIterator)
        )
        return {
            resource_behind(handle).name: dataset_read_by(iterator)
            for handle, iterator in handles
            if not tf.is_symbolic_tensor(handle)
        }
