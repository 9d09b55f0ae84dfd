"""Changes the conditions of a graph's loops, to count their iterations or to end them early.

Only the condition is touched, so what an iteration does and waits for stays as it was.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.protocol.extent import OWN_OPS, Trips
from loopbench.worker.graphdef.adding import Adder
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.cells import Cell
from loopbench.worker.graphdef.nodes import ENTERS, WHILES, control_inputs, endpoint, frame_name

ENDLESS = np.iinfo(np.int32).max  # a limit that no loop reaches
_OPS_A_LOOP_VARIABLE = 4  # that TensorFlow adds to an iteration of a While op


class Place(NamedTuple):
    """Where a condition stands. Loops share one if their function is called from several lines."""

    function: str  # empty for the program's own graph
    loop_cond: str | None  # None for a While op, whose condition is the whole function


def conditions(catalogue: Catalogue) -> dict[Place, list[str]]:
    """The loops behind each condition. XLA and tf.data keep theirs to themselves."""
    found: defaultdict[Place, list[str]] = defaultdict(list)
    for name, loop in catalogue.loops.items():
        if (node := loop.sites[0].node).op in WHILES:
            found[Place(node.attr["cond"].func.name, None)].append(name)
    for site in catalogue.sites.values():
        if site.node.op == "LoopCond" and site.loop:
            found[Place(site.owner, site.node.name)].append(site.loop)
    return {place: loops for place, loops in found.items() if place[0] not in catalogue.opaque}


class Counters:
    """Two numbers for each condition: how often it held, and how often it ended a loop."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self.places = catalogue, conditions(catalogue)
        self.cell = Cell(OWN_OPS, np.zeros((len(self.places), 2), np.int64))
        self._ops: defaultdict[str | None, int] = defaultdict(int)
        for site in catalogue.sites.values():
            self._ops[site.loop] += 1
        for name, loop in catalogue.loops.items():
            if (node := loop.sites[0].node).op in WHILES:
                self._ops[name] += _OPS_A_LOOP_VARIABLE * len(node.input)

    def trips(self, counts: np.ndarray) -> dict[str, Trips]:
        return {
            name: Trips(
                held / len(loops),
                ended / len(loops),
                self._ops[name],
                self._catalogue.loops[name].parent,
            )
            for loops, (held, ended) in zip(self.places.values(), counts.tolist(), strict=True)
            for name in loops
        }


class Conditions:
    """The loop conditions of a copy of the graph. `bodies` has its nodes, by function."""

    def __init__(
        self,
        catalogue: Catalogue,
        functions: Mapping[str, Any],
        bodies: Mapping[str, Any],
        top: str,
    ) -> None:
        self._catalogue, self._functions, self._bodies, self._top = (
            catalogue,
            functions,
            bodies,
            top,
        )

    def count(self, counters: Counters) -> None:
        for number, place in enumerate(counters.places):
            adder, (holds, after) = self._adder(place.function), self._predicate(place)
            steps = np.zeros((2, *counters.cell.start.shape), np.int64)
            steps[:, number] = np.eye(2)
            either = (adder.constant(step, *after) for step in steps)
            step = adder.add("Select", holds, *either, T=tf.int64)
            handle = counters.cell.handle(adder, *after)
            added = adder.node("AssignAddVariableOp", handle, step, dtype=tf.int64)
            self._replace(place, adder.add("Identity", holds, f"^{added.name}", T=tf.bool))

    def limit(self, iterations: int) -> None:
        self._unfold_lists()
        for place, (loop, *_) in conditions(self._catalogue).items():
            if not (found := self._counter(place, loop)):
                continue
            adder, (holds, after), (counter, dtype) = (
                self._adder(place.function),
                self._predicate(place),
                found,
            )
            most = adder.constant(np.array(iterations, dtype.as_numpy_dtype), *after)
            within = adder.add("Less", counter, most, T=dtype)
            self._replace(place, adder.add("LogicalAnd", holds, within))

    def _unfold_lists(self) -> None:
        """TensorFlow would make a constant of each list that a loop reads, which for a million
        elements takes seconds and gigabytes. A shortened copy is not worth that."""
        outside = (s for s in self._catalogue.sites.values() if not s.loop)
        lists = {(s.owner, s.node.name) for s in outside if s.node.op == "TensorListFromTensor"}
        for function, name in sorted(one for one in lists if one[0] not in self._catalogue.opaque):
            node = self._node(function, name)
            dtype = tf.as_dtype(node.attr["element_dtype"].type)
            node.input[0] = self._adder(function).add("GuaranteeConst", node.input[0], T=dtype)

    def _adder(self, function: str) -> Adder:
        return Adder(self._bodies[function], bool(function or self._top), OWN_OPS)

    def _node(self, function: str, name: str | None) -> Any:
        return next(node for node in self._bodies[function] if node.name == name)

    def _predicate(self, place: Place) -> tuple[str, list[str]]:
        """With the control inputs that put a constant in the same loop and branch."""
        if not place.loop_cond:
            return next(iter(self._functions[place.function].ret.values())), []
        holds = self._adder(place.function).add(
            "Identity", *self._node(place.function, place.loop_cond).input, T=tf.bool
        )
        return holds, [f"^{endpoint(holds)[0]}"]

    def _replace(self, place: Place, predicate: str) -> None:
        if place.loop_cond:
            self._node(place.function, place.loop_cond).input[0] = predicate
        else:
            returned = self._functions[place.function].ret
            returned[next(iter(returned))] = predicate

    def _counter(self, place: Place, loop: str) -> tuple[str, tf.DType] | None:
        """A tensor with the iteration's number. tf.while_loop gives every While op one."""
        built = [site.node for site in self._catalogue.loops[loop].sites]
        if not place.loop_cond:
            first = self._functions[place.function].signature.input_arg[0]
            counts = "_num_original_outputs" in built[0].attr or first.name.endswith("_counter")
            return (first.name, tf.as_dtype(first.type)) if counts else None
        variables = (one for one in built if one.op in ENTERS and not one.attr["is_constant"].b)
        return self._new_counter(place, self._node(place.function, next(variables).name)), tf.int32

    def _new_counter(self, place: Place, enter: Any) -> str:
        """A further loop variable of a TF1 loop. It arrives whenever that of `enter` does."""
        adder, counted = self._adder(place.function), {"T": tf.int32}
        dtype = tf.as_dtype(enter.attr["T"].type)
        arrived = adder.node("Identity", enter.input[0], *control_inputs(enter), T=dtype)
        entered = adder.add(
            "Enter",
            adder.constant(np.array(0, np.int32), f"^{arrived.name}"),
            frame_name=frame_name(enter),
            is_constant=False,
            parallel_iterations=enter.attr["parallel_iterations"].i,
            **counted,
        )
        merge = adder.node("Merge", entered, N=2, **counted)
        goes_on = adder.output(self._node(place.function, place.loop_cond))
        switch = adder.node("Switch", adder.output(merge), goes_on, **counted)
        one = adder.constant(np.array(1, np.int32), f"^{merge.name}")
        following = adder.add("AddV2", adder.output(switch, 1), one, **counted)
        merge.input.append(adder.add("NextIteration", following, **counted))
        return adder.output(merge)
