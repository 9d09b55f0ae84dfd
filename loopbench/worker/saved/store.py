"""A recording's `data/` folder: bytes, tensors and graphs, each under its digest."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol import recording
from loopbench.protocol.files import write_whole
from loopbench.protocol.recording import DATA_FOLDER, SavedGraph, SavedTensor, damaged
from loopbench.wording import size
from loopbench.worker.graphdef import large_constants
from loopbench.worker.graphdef.library import all_nodes, name_of
from loopbench.worker.tf_private.protos import TensorProto

_LARGE_CONSTANT = 1 << 16


class Unsavable(Exception):
    """A call cannot be saved. The message gives the cause as a clause, and then the fix."""


def refusal(error: tf.errors.OpError) -> str:
    """Why TensorFlow would not save something, without the name of the op that said so."""
    return error.message.split("}}")[-1].strip().splitlines()[0][:160]


class Store:
    def __init__(
        self,
        folder: Path,
        stored_format: int = recording.FORMAT,
        verify: bool = False,
        on_failure: Callable[[OSError], None] | None = None,
    ) -> None:
        """A write that fails goes to `on_failure`, since it must not raise inside the program."""
        self.folder, self._data, self._verify = folder, folder / DATA_FOLDER, verify
        self.format = stored_format
        self.used: set[str] = set()  # what this store has been asked to hold
        self._texts: dict[str, bytes] = {}  # by name: all but the arrays of numbers
        self._on_failure = on_failure

    @functools.cached_property
    def _held(self) -> int:
        return sum(file.stat().st_size for file in self._data.glob("*"))

    def require_room(self, more: int) -> None:
        if (held := self._held) + more > recording.MOST_BYTES:
            raise Unsavable(
                f"the recording would take {size(held + more)}, and the limit is "
                f"{size(recording.MOST_BYTES)}. Record a smaller model or batch."
            )

    def put(self, content: Any) -> str:
        name = hashlib.sha256(content).hexdigest()
        self.used.add(name)
        if isinstance(content, bytes):
            self._texts[name] = content
        if not (file := self._data / name).exists():
            self.require_room(len(content))
            self._held += len(content)
            self._write(file, content)
        return name

    def _write(self, file: Path, content: Any) -> None:
        try:
            self._data.mkdir(exist_ok=True)
            write_whole(file, content)
        except OSError as error:
            if not self._on_failure:
                raise
            self._on_failure(error)

    def put_file(self, file: Path) -> str:
        return self.put(np.memmap(file, mode="r") if file.stat().st_size else np.empty(0, np.uint8))

    def mentions(self, text: str) -> bool:
        """Whether the text is in a graph, a callback or a string that this store was given."""
        return any(os.fsencode(text) in content for content in self._texts.values())

    def get(self, name: str) -> bytes:
        return self._file(name).read_bytes()

    def _file(self, name: str) -> Path:
        if not (file := self._data / name).is_file():
            raise damaged(self.folder, f"{DATA_FOLDER}/{name[:12]}… is missing")
        with file.open("rb") as content:
            if self._verify and hashlib.file_digest(content, "sha256").hexdigest() != name:
                raise damaged(
                    self.folder, f"{DATA_FOLDER}/{name[:12]}… has changed since it was recorded"
                )
        return file

    def keep_only(self, names: Collection[str]) -> None:
        for file in self._data.glob("?" * 64):
            if file.name not in names:
                file.unlink()

    def put_tensor(self, value: Any, dtype: tf.DType | None = None) -> SavedTensor:
        """Takes an eager tensor, or else an array with its dtype."""
        dtype = (dtype or value.dtype).base_dtype
        if dtype == tf.variant:
            content = tf.io.serialize_tensor(value).numpy()
        elif dtype == tf.string:
            strings = np.asarray(value.numpy() if tf.is_tensor(value) else value, object)
            content = tf.make_tensor_proto(strings, tf.string).SerializeToString()
        else:
            content = np.ravel(np.asarray(value, dtype.as_numpy_dtype)).view(np.uint8)
        shape = value.shape if tf.is_tensor(value) else np.shape(value)
        return SavedTensor(dtype=dtype.name, shape=list(shape), data=self.put(content))

    def array(self, saved: SavedTensor) -> np.ndarray:
        content, dtype = self.get(saved.data), tf.as_dtype(saved.dtype)
        if dtype == tf.string:
            return tf.make_ndarray(TensorProto.FromString(content))
        return np.frombuffer(content, dtype.as_numpy_dtype).reshape(saved.shape)

    def tensor(self, saved: SavedTensor) -> tf.Tensor:
        if saved.dtype == tf.variant.name:
            return tf.io.parse_tensor(self.get(saved.data), tf.variant)
        return tf.constant(self.array(saved), tf.as_dtype(saved.dtype))

    def put_graph(self, graph: Any) -> SavedGraph:
        """Takes the large constants out of the GraphDef, and all that ties it to a device."""
        constants = []
        for function, node in all_nodes(graph):
            node.device = ""
            node.attr.pop("_class", None)
            if (array := large_constants.content_of(node)) is not None:
                large_constants.make_constant(node)
                stored = self.put(np.ravel(array).view(np.uint8))
                constants.append((name_of(function), node.name, stored))
            elif node.op == "Const" and node.attr["value"].ByteSize() > _LARGE_CONSTANT:
                value = node.attr["value"].tensor
                if content := value.tensor_content:
                    constants.append((name_of(function), node.name, self.put(memoryview(content))))
                    value.ClearField("tensor_content")
        return SavedGraph(definition=self.put(graph.SerializeToString()), constants=constants)

    def graph(self, saved: SavedGraph) -> Any:
        graph = tf.compat.v1.GraphDef.FromString(self.get(saved.definition))
        constants = {(function, node): name for function, node, name in saved.constants}
        for function, node in all_nodes(graph) if constants else ():
            if not (name := constants.get((name_of(function), node.name))):
                continue
            if (file := self._file(name)).stat().st_size >= large_constants.LEAST_BYTES:
                large_constants.point_to(node, file.absolute())
            else:
                node.attr["value"].tensor.tensor_content = file.read_bytes()
        return graph


def bytes_of(tensors: Iterable[tuple[tf.DType, Any]]) -> int:
    """A rough size from dtypes and shapes, so that too much can be refused before it is read."""
    sized = ((dtype, shape) for dtype, shape in tensors if dtype.is_numeric or dtype.is_bool)
    return sum(dtype.size * math.prod(n or 1 for n in shape) for dtype, shape in sized)
