"""Adds gates to an executed graph, so that a fed table decides the order of chosen ops.

Before a gated op, a token is taken from a queue; after it, one is put into the next step's queue.
Taking is asynchronous, so a waiting step holds no thread. Nodes and control edges are only added.
"""

import functools
import itertools
import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.evidence import Access
from loopbench.worker.graphdef.editing import IterationCounter, NodeBuilder, after
from loopbench.worker.graphdef.library import GraphBody
from loopbench.worker.graphdef.nodes import ENTERS, frame_name, frames_of, node_name

_PREFIX = "loopbench_gate"
TABLE = f"{_PREFIX}/table"  # feed: GateTable.rows(order)
LOG = f"{_PREFIX}/log"  # fetch: a row for each gated op that ran, as it started: op, iterations
RELEASE = f"{_PREFIX}/release"  # run it beside a stalled call to open every gate
_INT = tf.int32
_SWITCHES = ("Switch", "RefSwitch", "_SwitchN")
_MOST_ROWS = 20_000_000
Frame = str | None  # TensorFlow's name for a loop; None is outside every loop


class GateTable:
    """A row a step: the queue that it takes from and how many tokens, then the same for putting.

    A step that the order leaves out has a row of zeros, and so runs freely. One row past each
    loop's extent stands for all later iterations.
    """

    def __init__(
        self, ops: Sequence[str], steps: Sequence[Access], settings: Mapping[str, Sequence[int]]
    ) -> None:
        self.ops = ops
        self.depth = max(len(settings[op]) for op in ops)
        self._numbers = {op: number for number, op in enumerate(ops)}
        self.extents = [[0] * len(settings[op]) for op in ops]
        for op, iterations in steps:
            extents = self.extents[self._numbers[op]]
            extents[:] = (max(n, k + 1) for n, k in zip(extents, iterations, strict=True))
        sizes = (math.prod(extent + 1 for extent in extents) for extents in self.extents)
        *self.starts, self.opening_row = itertools.accumulate(sizes, initial=0)
        if self.opening_row > _MOST_ROWS:
            raise InputError(
                f"The order spans over {_MOST_ROWS:,} op executions, too many to force. Check its "
                "iteration numbers, or use shorter loops."
            )
        self._rows = np.array([self.row_number(step) for step in steps], int)
        # Iterations that are more than parallel_iterations apart never wait at the same time, so
        # they can share a queue.
        slots = [
            (op, *(k % (setting + 1) for k, setting in zip(iterations, settings[op], strict=True)))
            for op, iterations in steps
        ]
        turns = Counter(slots)
        queues = {slot: number for number, slot in enumerate(turns)}
        self._queues = np.array([queues[slot] for slot in slots], int)
        self.queues = len(queues)
        self.most_turns = max(turns.values())

    def row_number(self, step: Access) -> int:
        number, index = self._numbers[step[0]], 0
        for iteration, extent in zip(step[1], self.extents[number], strict=True):
            index = index * (extent + 1) + iteration
        return self.starts[number] + index

    def rows(self, order: Sequence[int]) -> np.ndarray:
        """`order` holds places in the list of steps."""
        rows, queues = self._rows[order], self._queues[order]
        before = np.concatenate([[self.opening_row], rows[:-1]])
        table = np.zeros((self.opening_row + 1, 4), np.int32)
        table[rows, 0], table[rows, 1] = queues, 1
        table[before, 2], table[before, 3] = queues, 1
        return table

    def logged_steps(self, log: np.ndarray) -> list[Access]:
        return [
            (self.ops[number], tuple(iterations[: len(self.extents[number])]))
            for number, *iterations in log.tolist()
        ]


def set_parallel_iterations(graph: Any, settings: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    """Takes a setting for each Enter op. Gives for each node the settings of the loops around it,
    outermost first."""
    nodes = {node.name: node for node in graph.node}
    frames = frames_of(nodes)
    enters = {frame_name(node): node.name for node in graph.node if node.op in ENTERS}
    for name, setting in settings.items():
        nodes[name].attr["parallel_iterations"].i = setting

    def around(name: str) -> tuple[int, ...]:
        frame = frames[name]
        return () if frame is None else (*around(enters[frame]), settings[enters[frame]])

    return {name: around(name) for name in nodes}


def add_gates(graph: Any, table: GateTable) -> None:
    gates = _Gates(graph, table)
    for number, name in enumerate(table.ops):
        gates.gate(number, name)
    gates.finish()


class _LoweredLoops:
    """Reaches into the loops of a graph in which they are Enter, Switch and Exit ops."""

    def __init__(self, body: GraphBody, builder: NodeBuilder) -> None:
        self._builder, nodes = builder, body.node_defs
        self.frames = frames_of(body.by_name)
        self._enters = {frame_name(node): node for node in nodes if node.op in ENTERS}
        self._conditions = {self.frames[node.name]: node for node in nodes if node.op == "LoopCond"}
        used = {node_name(text) for node in nodes for text in node.input}
        self._kept: dict[Frame, list[str]] = defaultdict(list)
        self._kept[None] = [n for n in body.by_name if n not in used and self.frames[n] is None]
        self._entered: dict[tuple[Frame, str], str] = {}
        self._counters: dict[str, str] = {}

    def _parent(self, frame: str) -> Frame:
        return self.frames[self._enters[frame].name]

    def inside(self, frame: Frame, tensor: str, dtype: tf.DType, home: Frame = None) -> str:
        """A tensor of `home`, as seen from a loop within it."""
        if frame is None or frame == home:
            return tensor
        if (frame, tensor) not in self._entered:
            outside = self.inside(self._parent(frame), tensor, dtype, home)
            entered = self._builder.enter(self._enters[frame], outside, dtype, invariant=True)
            self._entered[frame, tensor] = entered
        return self._entered[frame, tensor]

    def counters(self, frame: Frame) -> list[str]:
        """The iteration numbers of the loop and of those around it, outermost first."""
        around: list[str] = []
        loop = frame
        while loop is not None:
            if loop not in self._counters:
                self._counters[loop] = self._new_counter(loop).number
            around.insert(0, self.inside(frame, self._counters[loop], _INT, home=loop))
            loop = self._parent(loop)
        return around

    def _new_counter(self, frame: str, *controls: str) -> IterationCounter:
        zero = self.inside(self._parent(frame), self._builder.constant(0, _INT), _INT)
        enter, loop_cond = self._enters[frame], self._conditions[frame]
        return self._builder.iteration_counter(enter, loop_cond, zero, *controls)

    def keep(self, frame: Frame, name: str) -> None:
        """Saves a node that nothing uses from being pruned."""
        self._kept[frame].append(name)

    def end(self) -> str:
        """A control input that waits for the whole graph, with all that was kept."""
        return after(self._builder.add("ControlTrigger", *self._ends(None)))

    def _ends(self, frame: Frame) -> list[str]:
        ends = list(map(after, self._kept[frame]))
        for inner in [loop for loop in self._counters if self._parent(loop) == frame]:
            # The kept nodes hold up a second counter. If they held up the one that the gates
            # read, each iteration would wait for the one before.
            counter = self._new_counter(inner, *self._ends(inner))
            left = self._builder.add("Exit", counter.final, T=_INT)
            ends.append(after(self._builder.add("ControlTrigger", after(left))))
        return ends


class _Gates:
    def __init__(self, graph: Any, table: GateTable) -> None:
        self._body = GraphBody(graph)
        self._builder = NodeBuilder(self._body, f"{_PREFIX}/added")
        self._loops = _LoweredLoops(self._body, self._builder)
        self._table = table
        self._width = 1 + table.depth
        self._builder.add("Placeholder", name=TABLE, dtype=_INT, shape=tf.TensorShape([None, 4]))
        self._queues = [self._queue([]) for _ in range(table.queues)]
        self._handles = self._builder.add("Pack", *self._queues, N=table.queues, T=tf.resource)
        self._log = self._queue([self._width])
        self._constant = functools.cache(self._new_constant)

    def _queue(self, shape: list[int]) -> str:
        # A name lets the release reach the queue from outside the stalled call.
        return self._builder.add(
            "FIFOQueueV2",
            component_types=[_INT],
            shapes=[tf.TensorShape(shape)],
            shared_name=uuid.uuid4().hex,
        )

    def _new_constant(self, value: int, frame: Frame) -> str:
        return self._loops.inside(frame, self._builder.constant(value, _INT), _INT)

    def _gather(self, source: str, index: str, dtype: tf.DType, frame: Frame) -> str:
        inputs = self._loops.inside(frame, source, dtype), index, self._constant(0, frame)
        return self._builder.add("GatherV2", *inputs, Tparams=dtype, Tindices=_INT, Taxis=_INT)

    def _row(self, index: str, frame: Frame) -> list[str]:
        row = self._builder.add("Unpack", self._gather(TABLE, index, _INT, frame), num=4, T=_INT)
        return [f"{row}:{column}" for column in range(4)]

    def _put(self, queue: str, count: str, frame: Frame, *controls: str) -> str:
        bounds = self._constant(0, frame), count, self._constant(1, frame)
        tokens = self._builder.add("Range", *bounds, Tidx=_INT)
        return self._builder.add("QueueEnqueueManyV2", queue, tokens, *controls, Tcomponents=[_INT])

    def _row_number(self, number: int, counters: Sequence[str], frame: Frame) -> str:
        """Computes in the graph what GateTable.row_number computes in Python."""
        add = functools.partial(self._builder.add, T=_INT)
        index = self._constant(0, frame)
        for counter, extent in zip(counters, self._table.extents[number], strict=True):
            scaled = add("Mul", index, self._constant(extent + 1, frame))
            index = add("AddV2", scaled, add("Minimum", counter, self._constant(extent, frame)))
        return add("AddV2", index, self._constant(self._table.starts[number], frame))

    def gate(self, number: int, name: str) -> None:
        frame = self._loops.frames[name]
        counters = self._loops.counters(frame)
        own, takes, following, puts = self._row(self._row_number(number, counters, frame), frame)
        own, following = (
            self._gather(self._handles, queue, tf.resource, frame) for queue in (own, following)
        )
        taken = self._builder.add("QueueDequeueManyV2", own, takes, component_types=[_INT])
        padding = [self._constant(0, frame)] * (self._table.depth - len(counters))
        entry = self._builder.add(
            "Pack", self._constant(number, frame), *counters, *padding, N=self._width, T=_INT
        )
        ready = [after(self._arrival(text)) for text in self._body.by_name[name].input]
        log = self._loops.inside(frame, self._log, tf.resource)
        logged = self._builder.add(
            "QueueEnqueueV2", log, entry, after(taken), *ready, Tcomponents=[_INT]
        )
        self._body.by_name[name].input.append(after(logged))
        # A ControlTrigger also fires for an op in a branch that was not taken. Such a step hands
        # its turn on, so an order that changes a branch does not stall.
        over = self._builder.add("ControlTrigger", after(name))
        self._loops.keep(frame, self._put(following, puts, frame, after(over), after(taken)))

    def _arrival(self, text: str) -> str:
        """A node that runs if and when this input arrives. A Switch runs for either branch."""
        source = self._body.by_name[node_name(text)]
        if text.startswith("^") or source.op not in _SWITCHES:
            return source.name
        return self._builder.add("Identity", text, T=tf.as_dtype(source.attr["T"].type))

    def finish(self) -> None:
        first, count = self._row(self._constant(self._table.opening_row, None), None)[2:]
        self._loops.keep(
            None, self._put(self._gather(self._handles, first, tf.resource, None), count, None)
        )
        size = self._builder.add("QueueSizeV2", self._log, self._loops.end())
        self._builder.add("QueueDequeueManyV2", self._log, size, name=LOG, component_types=[_INT])
        plenty = self._builder.constant([0] * self._table.most_turns, _INT)
        opened = [
            self._builder.add("QueueEnqueueManyV2", queue, plenty, Tcomponents=[_INT])
            for queue in self._queues
        ]
        self._builder.add("Identity", plenty, *map(after, opened), name=RELEASE, T=_INT)
