"""What a tf.function is handed: tensors, variables, tables, datasets and iterators."""

import contextlib
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.protocol.notes import IteratorRestarts, Note
from loopbench.protocol.recording import (
    SavedDataset,
    SavedGraph,
    SavedInput,
    SavedIterator,
    SavedTable,
    SavedTensor,
    SavedVariable,
    StandIn,
)
from loopbench.worker.graphdef.node_reader import IGNORE_EXTERNAL_STATE, is_dataset, serialised
from loopbench.worker.saved.store import Store, Unsavable, bytes_of, refusal
from loopbench.worker.tf_private.datasets import flat_specs, handle_of, iterated_datasets
from loopbench.worker.tf_private.eager import resource_behind

OUTSIDE = "Use it outside the call and pass the values in, as in step(next(iterator))."
_TABLES = ("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2")


class InputSaver:
    """`values` has each input once, however often it is passed."""

    def __init__(self, store: Store, tensors: Sequence[tf.Tensor], known: Sequence[Any]) -> None:
        """`known` are variables, which give their names to the handles."""
        self._store = store
        self._known = {_name(v.handle): v for v in known if not tf.is_symbolic_tensor(v.handle)}
        self.graphs: list[Any] = []  # of datasets, whose functions have lines and callbacks too
        self.notes: list[Note] = []
        keys = [_name(x) if x.dtype == tf.resource else id(x) for x in tensors]
        distinct = dict(zip(keys, tensors, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        self.inputs = [places[key] for key in keys]
        self._handles = {
            str(key): x for key, x in distinct.items() if x.dtype == tf.resource and _dtype(x)
        }
        self.variables = {name: places[name] for name in self._handles}
        held = (*distinct.values(), *self.read_variables())
        store.require_room(bytes_of((x.dtype, x.shape) for x in held))
        self.values = list(map(self._saved, distinct.values()))

    def read_variables(self) -> list[tf.Tensor]:
        return list(map(_read, self._handles.values()))

    def _saved(self, tensor: tf.Tensor) -> SavedInput:
        if tensor.dtype == tf.variant and is_dataset(tensor):
            return SavedDataset(graph=self._dataset(tensor))
        if tensor.dtype != tf.resource:
            return self._store.put_tensor(tensor)
        resource = resource_behind(tensor)
        if resource.dtype:
            known = self._known.get(resource.name)
            return SavedVariable(
                name=known.name.rpartition(":")[0] if known is not None else "Variable",
                trainable=known is not None and bool(known.trainable),
                fixed_shape=resource.fixed_shape,
                value=self._store.put_tensor(_read(tensor)),
            )
        if resource.is_iterator:
            return self._iterator(tensor, resource.name)
        if resource.kind == "LookupInterface":
            return self._table(tensor)
        if resource.kind in ("SummaryWriterInterface", "Mutex"):
            return StandIn(kind="lock" if resource.kind == "Mutex" else "summary writer")
        kind = resource.kind.removesuffix("Interface")
        raise Unsavable(f"it uses a {kind}, whose state cannot be saved. {outside(kind)}")

    def _dataset(self, variant: tf.Tensor) -> SavedGraph:
        try:
            self.graphs.append(serialised(variant))
        except tf.errors.OpError as error:
            raise Unsavable(
                f"it reads a dataset that TensorFlow cannot save ({refusal(error)}). {OUTSIDE}"
            ) from None
        return self._store.put_graph(self.graphs[-1])

    def _iterator(self, handle: tf.Tensor, name: str) -> SavedIterator:
        if (dataset := iterated_datasets().get(name)) is None:
            raise Unsavable(f"it reads an iterator whose dataset cannot be found. {OUTSIDE}")
        graph, position = self._dataset(tf.data.experimental.to_variant(dataset)), None
        with contextlib.suppress(tf.errors.OpError):
            position = self._store.put_tensor(position_of(handle))
        if position is None:
            self.notes.append(IteratorRestarts())
        elements = [
            (spec.dtype.name, None if spec.shape.rank is None else spec.shape.as_list())
            for spec in flat_specs(dataset)
        ]
        return SavedIterator(graph=graph, elements=elements, position=position)

    def _table(self, handle: tf.Tensor) -> SavedTable:
        # Nothing tells a table's types from its handle, but a dataset that holds it describes it.
        with contextlib.suppress(tf.errors.OpError, StopIteration):
            graph = serialised(tf.raw_ops.TensorDataset(components=[handle], output_shapes=[[]]))
            table = next(node for node in graph.node if node.op in _TABLES)
            keys, values = tf.raw_ops.LookupTableExportV2(
                table_handle=handle,
                Tkeys=table.attr["key_dtype"].type,
                Tvalues=table.attr["value_dtype"].type,
            )
            put = self._store.put_tensor
            return SavedTable(op=table.op, keys=put(keys), values=put(values))
        raise Unsavable(
            "it uses a dense or anonymous lookup table, which TensorFlow cannot export from its "
            "handle. Use a plain StaticHashTable or MutableHashTable."
        )


def outside(kind: str) -> str:
    """How to do without a resource of this kind, in a call that is to be saved."""
    if "Iterator" in kind:
        return OUTSIDE
    if "Queue" in kind:
        return "Dequeue outside the call and pass the values in."
    return "Use it outside the call, and pass the values in or return them."


def open_writer(writer: tf.Tensor, folder: Any) -> Any:
    return tf.raw_ops.CreateSummaryFileWriter(
        writer=writer, logdir=folder, max_queue=10, flush_millis=120_000, filename_suffix=""
    )


def position_of(iterator: tf.Tensor) -> tf.Tensor:
    """The state of an iterator, as one string."""
    state = tf.raw_ops.SerializeIterator(
        resource_handle=iterator, external_state_policy=IGNORE_EXTERNAL_STATE
    )
    return tf.io.serialize_tensor(state)


def move_to(iterator: tf.Tensor, position: tf.Tensor) -> Any:
    state = tf.io.parse_tensor(position, tf.variant)
    return tf.raw_ops.DeserializeIterator(resource_handle=iterator, serialized=state)


def _name(handle: tf.Tensor) -> str:
    return resource_behind(handle).name


def _dtype(handle: tf.Tensor) -> tf.DType | None:
    return resource_behind(handle).dtype


def _read(handle: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=_dtype(handle))


@dataclass
class RestoredInput:
    tensor: tf.Tensor  # to hand to the function
    owner: Any = None  # the variable or the iterator, whose resource goes when it does
    reset: Callable[[], Any] = lambda: None  # of state that is no variable


def restored(saved: SavedInput, store: Store, scratch: Path) -> RestoredInput:
    if isinstance(saved, SavedTensor):
        return RestoredInput(store.tensor(saved))
    if isinstance(saved, SavedVariable):
        variable = tf.Variable(
            store.tensor(saved.value),
            name=saved.name,
            trainable=saved.trainable,
            shape=None if saved.fixed_shape else tf.TensorShape(None),
        )
        return RestoredInput(variable.handle, variable)
    if isinstance(saved, SavedTable):
        return _restored_table(saved, store)
    if isinstance(saved, StandIn):
        if saved.kind == "lock":
            return RestoredInput(tf.raw_ops.MutexV2(shared_name=uuid.uuid4().hex))
        writer = tf.raw_ops.SummaryWriter(shared_name=uuid.uuid4().hex)
        open_writer(writer, os.fspath(scratch))
        return RestoredInput(writer)
    variant = tf.raw_ops.DatasetFromGraph(graph_def=store.graph(saved.graph).SerializeToString())
    if isinstance(saved, SavedDataset):
        return RestoredInput(variant)
    return _restored_iterator(saved, variant, store)


def _restored_table(saved: SavedTable, store: Store) -> RestoredInput:
    keys, values = store.tensor(saved.keys), store.tensor(saved.values)
    shape = {"value_shape": values.shape[1:]} if "OfTensors" in saved.op else {}
    handle = getattr(tf.raw_ops, saved.op)(
        key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=uuid.uuid4().hex, **shape
    )

    def fill() -> None:
        tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=keys, values=values)

    fill()
    return RestoredInput(handle, None, fill) if "Mutable" in saved.op else RestoredInput(handle)


def _restored_iterator(saved: SavedIterator, variant: tf.Tensor, store: Store) -> RestoredInput:
    specs = tuple(tf.TensorSpec(shape, dtype) for dtype, shape in saved.elements)
    iterator = iter(tf.data.experimental.from_variant(variant, specs))
    handle = handle_of(iterator)
    position = store.tensor(saved.position) if saved.position else None

    def reset() -> None:
        if position is None:
            tf.raw_ops.MakeIterator(dataset=variant, iterator=handle)
        else:
            move_to(handle, position)

    reset()
    return RestoredInput(handle, iterator, reset)
