"""Splices gates into an executed graph, so that a fed table decides the order of chosen ops.

Before a gated op, a token is taken from a queue; after it, one is put into the next step's queue.
Taking is asynchronous, so a waiting step holds no thread. Nodes and control edges are only added.
"""

import functools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from loopbench.worker.graphdef.gate_table import GateTable
from loopbench.worker.graphdef.nodes import ENTERS, endpoint, frame_name, frames_of
from loopbench.worker.graphdef.splice import PREFIX, Frame, Splice

TABLE = f"{PREFIX}table"  # feed: GateTable.rows(order)
LOG = f"{PREFIX}log"  # fetch: a row for each gated op that ran, as it started: op, iterations
RELEASE = f"{PREFIX}release"  # run it beside a stalled call to open every gate
_INT = tf.int32
_SWITCHES = ("Switch", "RefSwitch", "_SwitchN")


def set_windows(graph: Any, windows: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    """Takes a window for each Enter. Gives for each node the windows around it, outermost first."""
    nodes = {node.name: node for node in graph.node}
    frames = frames_of(nodes)
    enters = {frame_name(node): node.name for node in graph.node if node.op in ENTERS}
    for name, window in windows.items():
        nodes[name].attr["parallel_iterations"].i = window

    def around(name: str) -> tuple[int, ...]:
        frame = frames[name]
        return () if frame is None else (*around(enters[frame]), windows[enters[frame]])

    return {name: around(name) for name in nodes}


def add_gates(graph: Any, table: GateTable) -> None:
    gates = _Gates(graph, table)
    for number, name in enumerate(table.ops):
        gates.gate(number, name)
    gates.finish()


class _Gates:
    def __init__(self, graph: Any, table: GateTable) -> None:
        self._splice = splice = Splice(graph)
        self._table = table
        self._width = 1 + table.depth
        splice.add("Placeholder", name=TABLE, dtype=_INT, shape=tf.TensorShape([None, 4]))
        self._queues = [self._queue([]) for _ in range(table.queues)]
        self._handles = splice.add("Pack", *self._queues, N=table.queues, T=tf.resource)
        self._log = self._queue([self._width])
        self._constant = functools.cache(self._new_constant)

    def _queue(self, shape: list[int]) -> str:
        # A name lets the release reach the queue from outside the stalled call.
        return self._splice.add(
            "FIFOQueueV2",
            component_types=[_INT],
            shapes=[tf.TensorShape(shape)],
            shared_name=uuid.uuid4().hex,
        )

    def _new_constant(self, value: int, frame: Frame) -> str:
        return self._splice.inside(frame, self._splice.constant(value), _INT)

    def _gather(self, source: str, index: str, dtype: tf.DType, frame: Frame) -> str:
        inputs = self._splice.inside(frame, source, dtype), index, self._constant(0, frame)
        return self._splice.add("GatherV2", *inputs, Tparams=dtype, Tindices=_INT, Taxis=_INT)

    def _row(self, index: str, frame: Frame) -> list[str]:
        row = self._splice.add("Unpack", self._gather(TABLE, index, _INT, frame), num=4, T=_INT)
        return [f"{row}:{column}" for column in range(4)]

    def _put(self, queue: str, count: str, frame: Frame, *after: str) -> str:
        bounds = self._constant(0, frame), count, self._constant(1, frame)
        tokens = self._splice.add("Range", *bounds, Tidx=_INT)
        return self._splice.add("QueueEnqueueManyV2", queue, tokens, *after, Tcomponents=[_INT])

    def _row_number(self, number: int, counters: Sequence[str], frame: Frame) -> str:
        """GateTable.row_number, as ops."""
        add = functools.partial(self._splice.add, T=_INT)
        index = self._constant(0, frame)
        for counter, extent in zip(counters, self._table.extents[number], strict=True):
            scaled = add("Mul", index, self._constant(extent + 1, frame))
            index = add("AddV2", scaled, add("Minimum", counter, self._constant(extent, frame)))
        return add("AddV2", index, self._constant(self._table.starts[number], frame))

    def gate(self, number: int, name: str) -> None:
        splice = self._splice
        frame = splice.frames[name]
        counters = splice.counters(frame)
        own, takes, following, puts = self._row(self._row_number(number, counters, frame), frame)
        own, following = (
            self._gather(self._handles, queue, tf.resource, frame) for queue in (own, following)
        )
        taken = splice.add("QueueDequeueManyV2", own, takes, component_types=[_INT])
        padding = [self._constant(0, frame)] * (self._table.depth - len(counters))
        entry = splice.add(
            "Pack", self._constant(number, frame), *counters, *padding, N=self._width, T=_INT
        )
        ready = [f"^{self._arrival(text)}" for text in splice.nodes[name].input]
        log = splice.inside(frame, self._log, tf.resource)
        logged = splice.add("QueueEnqueueV2", log, entry, f"^{taken}", *ready, Tcomponents=[_INT])
        splice.nodes[name].input.append(f"^{logged}")
        # A ControlTrigger also fires for an op in a branch that was not taken. Such a step hands
        # its turn on, so an order that changes a branch does not stall.
        over = splice.add("ControlTrigger", f"^{name}")
        splice.keep(frame, self._put(following, puts, frame, f"^{over}", f"^{taken}"))

    def _arrival(self, text: str) -> str:
        """A node that runs if and when this input arrives. A Switch runs for either branch."""
        source = self._splice.nodes[endpoint(text)[0]]
        if text.startswith("^") or source.op not in _SWITCHES:
            return source.name
        return self._splice.add("Identity", text, T=tf.as_dtype(source.attr["T"].type))

    def finish(self) -> None:
        splice = self._splice
        first, count = self._row(self._constant(self._table.opening_row, None), None)[2:]
        splice.keep(
            None, self._put(self._gather(self._handles, first, tf.resource, None), count, None)
        )
        size = splice.add("QueueSizeV2", self._log, *splice.ends())
        splice.add("QueueDequeueManyV2", self._log, size, name=LOG, component_types=[_INT])
        plenty = splice.constant([0] * self._table.most_turns)
        opened = [
            splice.add("QueueEnqueueManyV2", queue, plenty, Tcomponents=[_INT])
            for queue in self._queues
        ]
        splice.add("Identity", plenty, *(f"^{name}" for name in opened), name=RELEASE, T=_INT)
