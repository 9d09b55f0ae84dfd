"""What a dataset is made from and does with it, and which dataset an iterator reads."""

from collections.abc import Hashable
from typing import Any

import tensorflow as tf

from loopbench.protocol.splits import SplitStep, StepKind
from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.eager import resource_behind
from loopbench.worker.tf_private.patching import live_objects
from loopbench.worker.tf_private.protos import DatasetMetadata

with assuming("import the internals of tf.data"):
    from tensorflow.python.data.ops import dataset_ops, iterator_ops

_BATCH = ("_batch_size", "_drop_remainder")
_STEPS: dict[str, tuple[StepKind, tuple[str, ...]]] = {
    "TakeDataset": ("take", ("_count",)),
    "SkipDataset": ("skip", ("_count",)),
    "ShardDataset": ("shard", ("_num_shards", "_index")),
    "BatchDataset": ("batch", _BATCH),
    "PaddedBatchDataset": ("batch", _BATCH),
    "ParallelBatchDataset": ("batch", _BATCH),
    "ShuffleDataset": ("shuffle", ("_buffer_size", "_reshuffle_each_iteration", "_seed", "_seed2")),
    "CacheDataset": ("cache", ()),
}
_CHOOSING = ("Filter", "TakeWhile", "FlatMap", "Interleave", "ParallelInterleave")
_TELLING = ("value", "token")  # a constant, and a Python callback
_ONE_FOR_ONE = ("Map", "ParallelMap", "Prefetch", "Options", "AssertCardinality")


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


def unadapted(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset that one of tf.compat.v1 stands for."""
    with assuming("find what a dataset is made from"):
        while isinstance(dataset, dataset_ops.DatasetV1Adapter):
            dataset = dataset._dataset
    return dataset


def positional_step(dataset: tf.data.Dataset) -> SplitStep | None:
    """The last stage of an eager dataset, if it goes by the positions of the elements alone."""
    if _stage_name(dataset) not in _STEPS:
        return None
    kind, attributes = _STEPS[_stage_name(dataset)]
    with assuming("read the arguments of a dataset's stage"):
        given = [getattr(dataset, name) for name in attributes]
        # reshuffle_each_iteration=None stands for True.
        numbers = tuple(1 if value is None else int(value) for value in given)
    # A count of -1 stands for all the elements.
    return None if kind in ("take", "skip") and numbers[0] < 0 else SplitStep(kind, numbers)


def is_one_for_one(dataset: tf.data.Dataset) -> bool:
    """Whether its last stage gives one element for each that it takes, and in their order."""
    if _stage_name(dataset).removesuffix("Dataset") not in _ONE_FOR_ONE:
        return False
    if _stage_name(dataset) == "OptionsDataset":
        with assuming("read a dataset's options"):
            return dataset._options_attr.deterministic is not False
    return getattr(dataset, "_deterministic", None) != "false"


def length_of(dataset: tf.data.Dataset) -> int:
    """Negative if it is endless or not known. Adds no op to a graph that is being built."""
    variant = tf.data.experimental.to_variant(dataset)
    if tf.is_symbolic_tensor(variant):
        return -1
    with tf.init_scope():
        return int(dataset.cardinality()) if tf.executing_eagerly() else -1


def dropping_of(dataset: tf.data.Dataset) -> Hashable:
    """Equal for last stages that drop the same samples. None if it does not choose among them."""
    if (name := _stage_name(dataset)).removesuffix("Dataset") not in _CHOOSING:
        return None
    with assuming("read the function of a dataset's stage"):
        graphs = [wrapper.function.graph for wrapper in dataset._functions()]
        definitions = [graph.as_graph_def() for graph in graphs]
        captured = [id(tensor) for graph in graphs for tensor in graph.external_captures]
    nodes = [node for graph in definitions for node in graph.node]
    nodes += (n for graph in definitions for f in graph.library.function for n in f.node_def)
    constants = (
        n.attr[key].SerializeToString() for n in nodes for key in _TELLING if key in n.attr
    )
    return name, tuple(sorted(node.op for node in nodes)), tuple(sorted(constants)), *captured


def _stage_name(dataset: tf.data.Dataset) -> str:
    kind = type(dataset)
    return kind.__name__.lstrip("_") if kind.__module__.startswith("tensorflow.") else ""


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
