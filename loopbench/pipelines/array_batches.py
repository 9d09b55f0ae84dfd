"""`loopbench.batches`: a user's arrays as NumPy batches, from a Session of their own."""

import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.pipelines.batching import Batching, Preprocess, build_batches, no_deprecation_notices

v1 = tf.compat.v1


class Batches(Iterator[Any]):
    """An iterator whose threads end with the data, on an error, on `close` or when dropped."""

    def __init__(self, stream: Generator[Any, None, None]) -> None:
        self._stream = stream
        # Also runs at exit, while the threads can still answer.
        self._finish = weakref.finalize(self, stream.close)

    def __next__(self) -> Any:
        return next(self._stream)

    def close(self) -> None:
        self._finish()

    def __enter__(self) -> "Batches":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def batches(
    arrays: Any,
    *,
    batch_size: int,
    pipeline: str = "batch",
    num_epochs: int | None = 1,
    shuffle: bool = False,
    seed: int | None = None,
    capacity: int = 32,
    num_threads: int = 1,
    allow_smaller_final_batch: bool = False,
    min_after_dequeue: int | None = None,
    preprocess: Preprocess | None = None,
) -> Batches:
    """Iterates over NumPy batches of `arrays`, in a Graph and Session of its own.

    Args:
        arrays: One array, or a list, tuple or dict of arrays of one length. A batch is an
            array, a tuple or a dict to match.
        batch_size: Samples in a batch.
        pipeline: `batch` or `shuffle_batch`, after `slice_input_producer`; or `tf_data`.
        num_epochs: Passes over the data; None never ends.
        shuffle: Whether to shuffle each epoch at the source. `shuffle_batch` mixes regardless.
        seed: Seeds the shuffling. It does not fix the order of threads.
        capacity: Samples that a queue, or tf.data's prefetch buffer, holds.
        num_threads: Threads that preprocess and enqueue. Above 1, samples can change places.
        allow_smaller_final_batch: Whether to deliver a last batch that is not full.
        min_after_dequeue: Samples that `shuffle_batch` holds back; half of `capacity` if None.
        preprocess: Maps one sample's tensors to as many new ones.

    Raises:
        InputError: At the call, if an argument cannot be used.
    """
    how = Batching(
        batch_size=batch_size,
        pipeline=pipeline,
        num_epochs=num_epochs,
        shuffle=shuffle,
        seed=seed,
        capacity=capacity,
        num_threads=num_threads,
        allow_smaller_final_batch=allow_smaller_final_batch,
        min_after_dequeue=min_after_dequeue,
    )
    columns, pack = _columns(arrays)
    with tf.Graph().as_default() as graph, no_deprecation_notices():
        # Fed once into variables: as constants, the arrays would meet a graph's 2 GB limit.
        feeds = {v1.placeholder(tf.as_dtype(c.dtype), c.shape): c for c in columns}
        held = [v1.Variable(fed, trainable=False, use_resource=True) for fed in feeds]
        batch = build_batches([variable.read_value() for variable in held], how, preprocess)
        setup = [v1.global_variables_initializer(), v1.local_variables_initializer()]
        setup.append(v1.tables_initializer())
        if isinstance(batch, tf.data.Dataset):
            iterator = v1.data.make_initializable_iterator(batch)
            setup.append(iterator.initializer)
            batch = iterator.get_next()
    if len(batch) != len(columns):
        raise InputError(
            f"preprocess returned {len(batch)} tensors for {len(columns)} arrays. "
            "Return one for each."
        )
    return Batches(_stream(graph, setup, feeds, batch, pack))


def _stream(
    graph: tf.Graph, setup: list[Any], feeds: dict[Any, Any], batch: Any, pack: Callable[..., Any]
) -> Generator[Any, None, None]:
    session = v1.Session(graph=graph)
    coordinator = tf.train.Coordinator()
    try:
        for step in setup:
            session.run(step, feeds)
        for runner in graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
            runner.create_threads(session, coordinator, daemon=True, start=True)
        while True:
            try:
                values = session.run(batch)
            except tf.errors.OutOfRangeError:
                break
            yield pack(values)
    finally:
        coordinator.request_stop()
        try:
            coordinator.join()  # raises a thread's error, which so far looked like the end
        finally:
            session.close()


def _columns(arrays: Any) -> tuple[list[np.ndarray], Callable[..., Any]]:
    """The checked arrays, and a function that gives a batch the form they came in."""
    pack: Callable[..., Any]
    if isinstance(arrays, Mapping):
        keys = list(arrays)
        named = {f"arrays[{key!r}]": arrays[key] for key in keys}
        pack = lambda values: dict(zip(keys, values, strict=True))  # noqa: E731
    elif isinstance(arrays, list | tuple) and not all(map(np.isscalar, arrays)):
        named, pack = {f"arrays[{i}]": array for i, array in enumerate(arrays)}, tuple
    else:
        named, pack = {"arrays": arrays}, lambda values: values[0]
    columns = {name: _column(name, array) for name, array in named.items()}
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        listed = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"The arrays differ in length: {listed}. Give each one row a sample.")
    if lengths <= {0}:
        raise InputError("arrays holds no samples. Give at least one.")
    return list(columns.values()), pack


def _column(name: str, array: Any) -> np.ndarray:
    try:
        column = np.asarray(array)
        tf.as_dtype(column.dtype)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"{name} is not an array that TensorFlow can hold: {error}") from error
    if column.ndim == 0:
        raise InputError(f"{name} is a single {type(array).__name__}. Give one row a sample.")
    if column.dtype == object and not all(isinstance(v, str | bytes) for v in column.flat):
        raise InputError(f"{name} holds Python objects. Give numbers or strings, in equal rows.")
    return column
