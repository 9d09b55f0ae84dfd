"""Adds nodes to a lowered GraphDef: inside any loop, with that loop's iteration number at hand."""

from collections import defaultdict
from typing import Any

import tensorflow as tf

from loopbench.worker.graphdef.adding import set_attribute
from loopbench.worker.graphdef.nodes import ENTERS, endpoint, frame_name, frames_of

PREFIX = "loopbench_gate/"
Frame = str | None  # TensorFlow's name for a loop; None is outside every loop
_INT = tf.int32


class Splice:
    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self.nodes = {node.name: node for node in graph.node}
        self.frames = frames_of(self.nodes)
        self._enters = {frame_name(node): node for node in graph.node if node.op in ENTERS}
        self._conditions = {self.frames[n.name]: n.name for n in graph.node if n.op == "LoopCond"}
        used = {endpoint(text)[0] for node in graph.node for text in node.input}
        self._kept: dict[Frame, list[str]] = defaultdict(list)
        self._kept[None] = [n for n in self.nodes if n not in used and self.frames[n] is None]
        self._entered: dict[tuple[Frame, str], str] = {}
        self._counters: dict[str, str] = {}

    def add(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{PREFIX}{op}_{len(self.nodes)}"
        node = self.nodes[name] = self._graph.node.add(name=name, op=op, input=inputs)
        for key, value in attributes.items():
            set_attribute(node.attr[key], value)
        return name

    def constant(self, value: int | list[int]) -> str:
        name = self.add("Const", dtype=_INT)
        self.nodes[name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, _INT))
        return name

    def _parent(self, frame: str) -> Frame:
        return self.frames[self._enters[frame].name]

    def _enter(self, frame: str, tensor: str, dtype: tf.DType, invariant: bool) -> str:
        window = self._enters[frame].attr["parallel_iterations"].i
        settings = {"frame_name": frame, "is_constant": invariant, "parallel_iterations": window}
        return self.add("Enter", tensor, T=dtype, **settings)

    def inside(self, frame: Frame, tensor: str, dtype: tf.DType, home: Frame = None) -> str:
        """A tensor of `home`, as seen from a loop within it."""
        if frame is None or frame == home:
            return tensor
        if (frame, tensor) not in self._entered:
            outside = self.inside(self._parent(frame), tensor, dtype, home)
            self._entered[frame, tensor] = self._enter(frame, outside, dtype, invariant=True)
        return self._entered[frame, tensor]

    def counters(self, frame: Frame) -> list[str]:
        """The iteration numbers of the loop and of those around it, outermost first."""
        around: list[str] = []
        loop = frame
        while loop is not None:
            if loop not in self._counters:
                self._counters[loop] = self._count(loop)[0]
            around.insert(0, self.inside(frame, self._counters[loop], _INT, home=loop))
            loop = self._parent(loop)
        return around

    def _count(self, frame: str, *after: str) -> tuple[str, str]:
        """A new loop variable that counts iterations: its Merge and its Switch."""
        zero = self.inside(self._parent(frame), self.constant(0), _INT)
        merge = self.add("Merge", self._enter(frame, zero, _INT, invariant=False), N=2, T=_INT)
        switch = self.add("Switch", merge, self._conditions[frame], *after, T=_INT)
        one = self.inside(frame, self.constant(1), _INT)
        following = self.add("AddV2", f"{switch}:1", one, T=_INT)
        self.nodes[merge].input.append(self.add("NextIteration", following, T=_INT))
        return merge, switch

    def keep(self, frame: Frame, name: str) -> None:
        """Saves a node that nothing uses from being pruned."""
        self._kept[frame].append(name)

    def ends(self) -> list[str]:
        """Control inputs that wait for the whole graph, with all that was kept.

        A loop's kept nodes hang on a second counter. On the first, they would chain the iterations.
        """
        return [f"^{self.add('ControlTrigger', *self._ends(None))}"]

    def _ends(self, frame: Frame) -> list[str]:
        ends = [f"^{name}" for name in self._kept[frame]]
        for inner in [loop for loop in self._counters if self._parent(loop) == frame]:
            left = self.add("Exit", self._count(inner, *self._ends(inner))[1], T=_INT)
            ends.append(f"^{self.add('ControlTrigger', f'^{left}')}")
        return ends
