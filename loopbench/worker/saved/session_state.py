"""The variables, tables and iterators of a Session, saved as runs that put them back."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from loopbench.graph.effects import effect_of, listed_effect
from loopbench.protocol.loop_graph import Node
from loopbench.protocol.notes import IteratorRestarts, Note
from loopbench.protocol.recording import SavedTensor, SetupRun
from loopbench.worker.graphdef.catalogue import RESTORING
from loopbench.worker.program.programs import built_variable
from loopbench.worker.saved.function_inputs import (
    OUTSIDE,
    move_to,
    open_writer,
    outside,
    position_of,
)
from loopbench.worker.saved.store import Store, Unsavable, bytes_of
from loopbench.worker.tf_private.graphs import extending

v1 = tf.compat.v1
VARIABLES = ("VariableV2", "Variable", "VarHandleOp")
ITERATORS = ("IteratorV2", "Iterator", "OneShotIterator")
_STATELESS = ("MutexV2", "TensorArrayGradV3", "TensorArrayGradWithShape")
_Restorer = Callable[[tf.Tensor], tf.Operation]  # from the handle in the saved graph


class SessionState:
    """Reads the state behind `ops` before a call. It adds to the user's graph only for a table or
    an iterator, since the number of ops decides the seeds of those built later."""

    def __init__(
        self, session: Any, ops: Sequence[tf.Operation], store: Store, place: Callable[[Any], str]
    ) -> None:
        self._session, self._store = session, store
        self.notes: list[Note] = []
        self._reads: dict[tf.Operation, tf.Tensor] = {}
        self._others: dict[tf.Operation, list[tuple[Any, tf.DType]]] = {}
        self._writers = [op for op in ops if op.type == "SummaryWriter"]
        variables = [op for op in ops if op.type in VARIABLES]
        shapes = ((op.get_attr("dtype"), tf.TensorShape(op.get_attr("shape"))) for op in variables)
        store.require_room(bytes_of((dtype, shape) for dtype, shape in shapes if shape.rank))
        for op in ops:
            if op.type in VARIABLES:
                self._reads[op] = self._read_of(op)
            elif "HashTable" in op.type and op.type.endswith("V2"):
                self._export(op)
            elif op.type in ITERATORS:
                self._note_position(op)
            elif op not in self._writers and _holds_other_state(op):
                advice = outside(op.type)
                raise Unsavable(f"it uses {place(op)}, whose state cannot be saved. {advice}")
        self._values = self._initialised()

    def _read_of(self, op: tf.Operation) -> tf.Tensor:
        if op.type != "VarHandleOp":
            return op.outputs[0]
        for read in op.outputs[0].consumers():
            plain = not read.control_inputs and op.graph.is_fetchable(read)
            if read.type == "ReadVariableOp" and plain:
                return read.outputs[0]
        with extending(op.graph):
            return tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=op.get_attr("dtype"))

    def _initialised(self) -> dict[tf.Operation, Any]:
        unset = (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)
        with contextlib.suppress(*unset):
            return self._session.run(self._reads)
        values = {}
        for op, read in self._reads.items():  # the call may be the one that initialises them
            with contextlib.suppress(*unset):
                values[op] = self._session.run(read)
        self._reads = {op: self._reads[op] for op in values}
        return values

    def read_variables(self) -> list[Any]:
        return self._session.run(list(self._reads.values()))

    def _export(self, op: tf.Operation) -> None:
        types = op.get_attr("key_dtype"), op.get_attr("value_dtype")
        with extending(op.graph):
            exported = tf.raw_ops.LookupTableExportV2(
                table_handle=op.outputs[0], Tkeys=types[0], Tvalues=types[1]
            )
        with contextlib.suppress(tf.errors.AbortedError):  # it has yet to be initialised
            self._others[op] = list(zip(self._session.run(list(exported)), types, strict=True))

    def _note_position(self, op: tf.Operation) -> None:
        with extending(op.graph):
            position = position_of(op.outputs[0])
        try:
            self._others[op] = [(self._session.run(position), tf.string)]
        except tf.errors.OpError:
            if op.type == "OneShotIterator":
                raise Unsavable(
                    f"its loop reads an iterator whose position cannot be saved. {OUTSIDE}"
                ) from None
            self.notes.append(IteratorRestarts())

    def add_restorers(
        self, definition: Any
    ) -> tuple[Any, list[SetupRun], list[SetupRun], dict[str, str]]:
        """Gives the GraphDef with ops that put the state back, the run that assigns the variables
        if there are any, the runs for all other state, and the tensor that reads each variable."""
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(definition, name="")
            with graph.name_scope(RESTORING):
                handles = {
                    op: graph.get_tensor_by_name(op.outputs[0].name)
                    for op in (*self._values, *self._others, *self._writers)
                }
                steps = [self._other_step(handles[op], x) for op, x in self._others.items()]
                steps += [_writer_step(handles[op]) for op in self._writers]
                feeds: dict[str, SavedTensor] = {}
                reads, assigns = {}, []
                for op, value in self._values.items():
                    handle, dtype = handles[op], op.get_attr("dtype")
                    fed = self._fed(value, dtype, feeds)
                    if op.type == "VarHandleOp":
                        assigns.append(tf.raw_ops.AssignVariableOp(resource=handle, value=fed))
                        handle = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
                    else:
                        assigns.append(v1.assign(handle, fed, validate_shape=False).op)
                    reads[op.outputs[0].name] = handle.name
        assigning = [SetupRun(ops=[op.name for op in assigns], feeds=feeds)] if assigns else []
        self._values = {}
        return graph.as_graph_def(), assigning, steps, reads

    def _other_step(self, handle: tf.Tensor, values: list[tuple[Any, tf.DType]]) -> SetupRun:
        feeds: dict[str, SavedTensor] = {}
        fed = [self._fed(value, dtype, feeds) for value, dtype in values]
        if handle.op.type in ITERATORS:
            return SetupRun(ops=[move_to(handle, *fed).name], feeds=feeds)
        fill = tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=fed[0], values=fed[1])
        return SetupRun(ops=[fill.name], feeds=feeds, once="Mutable" not in handle.op.type)

    def _fed(self, value: Any, dtype: tf.DType, feeds: dict[str, SavedTensor]) -> tf.Tensor:
        placeholder = v1.placeholder(dtype)
        feeds[placeholder.name] = self._store.put_tensor(value, dtype)
        return placeholder

    def trainable(self) -> list[Any]:
        names = {op.outputs[0].name for op in self._reads}
        held = self._session.graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES)
        return [built_variable(variable) for variable in held if variable.name in names]


def _writer_step(handle: tf.Tensor) -> SetupRun:
    folder = v1.placeholder(tf.string, ())
    return SetupRun(
        ops=[open_writer(handle, folder).name], feeds={}, once=True, log_folder=folder.name
    )


def _holds_other_state(op: tf.Operation) -> bool:
    """Whether the op names state that outlives a call, and that is not saved."""
    if op.type.startswith("IteratorFromStringHandle"):
        return True
    effect = effect_of(Node(op.name, op.type, op.name))
    if op.type in _STATELESS or "fresh" in effect.traits or not op.outputs:
        return False
    is_handle = op.outputs[0].dtype == tf.resource and not op.inputs
    return is_handle or (listed_effect(op.type) is not None and effect.does == "create")


def fed_as_saved(
    feeds: Mapping[str, Any], graph: tf.Graph, store: Store, names: Mapping[str, str]
) -> dict[str, SavedTensor]:
    """`names` has the saved graph's name for each fed tensor that it uses."""
    return {
        names[name]: store.put_tensor(value, graph.get_tensor_by_name(name).dtype)
        for name, value in feeds.items()
        if name in names
    }
