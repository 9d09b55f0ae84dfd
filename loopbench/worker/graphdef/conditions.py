"""Changes the conditions of a graph's loops, to count their iterations or to end them early.

Only the condition is touched, so what an iteration does and waits for stays as it was.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from loopbench.protocol.extent import OWN_OPS, Trips
from loopbench.worker.graphdef.catalogue import Catalogue
from loopbench.worker.graphdef.editing import NodeBuilder, SharedVariable, after
from loopbench.worker.graphdef.library import GraphBody
from loopbench.worker.graphdef.nodes import ENTERS, WHILES, control_inputs

ENDLESS = np.iinfo(np.int32).max  # a limit that no loop reaches
_OPS_A_LOOP_VARIABLE = 4  # that TensorFlow adds to an iteration of a While op


class ConditionPlace(NamedTuple):
    """Where a condition stands. Loops share one if their function is called from several lines."""

    function: str  # empty for the program's own graph
    loop_cond: str | None  # None for a While op, whose condition is the whole function


def conditions(catalogue: Catalogue) -> dict[ConditionPlace, list[str]]:
    """The loops behind each condition. Those that XLA or tf.data runs cannot be edited."""
    found: defaultdict[ConditionPlace, list[str]] = defaultdict(list)
    for name, loop in catalogue.loops.items():
        if (node := loop.sites[0].node).op in WHILES:
            found[ConditionPlace(node.attr["cond"].func.name, None)].append(name)
    for site in catalogue.sites.values():
        if site.node.op == "LoopCond" and site.loop:
            found[ConditionPlace(site.owner, site.node.name)].append(site.loop)
    return {place: loops for place, loops in found.items() if place[0] not in catalogue.opaque}


class TripCounters:
    """Two numbers for each condition: how often it held, and how often it ended a loop."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self.places = catalogue, conditions(catalogue)
        self.cell = SharedVariable(OWN_OPS, np.zeros((len(self.places), 2), np.int64))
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


class ConditionEditor:
    """Edits the loop conditions in a copy of the catalogue's graph."""

    def __init__(self, catalogue: Catalogue, bodies: Mapping[str, GraphBody]) -> None:
        """`bodies` are those of the copy, by the names that the catalogue gives their owners."""
        self._catalogue, self._bodies = catalogue, bodies

    def count(self, counters: TripCounters) -> None:
        for number, place in enumerate(counters.places):
            builder = self._builder(place.function)
            holds, controls = self._predicate(place)
            # What to add to the counts if the condition holds, and what if it does not.
            steps = np.zeros((2, *counters.cell.start.shape), np.int64)
            steps[:, number] = np.eye(2)
            either = (builder.constant(step, tf.int64, *controls) for step in steps)
            step = builder.add("Select", holds, *either, T=tf.int64)
            handle = counters.cell.handle(builder, *controls)
            added = builder.node("AssignAddVariableOp", handle, step, dtype=tf.int64)
            self._replace(place, builder.add("Identity", holds, after(added.name), T=tf.bool))

    def limit(self, iterations: int) -> None:
        self._keep_lists_unfolded()
        for place, (loop, *_) in conditions(self._catalogue).items():
            if not (found := self._iteration_number(place, loop)):
                continue
            number, dtype = found
            builder = self._builder(place.function)
            holds, controls = self._predicate(place)
            most = builder.constant(iterations, dtype, *controls)
            within = builder.add("Less", number, most, T=dtype)
            self._replace(place, builder.add("LogicalAnd", holds, within))

    def _keep_lists_unfolded(self) -> None:
        """TensorFlow would make a constant of each list that a loop reads, which for a million
        elements takes seconds and gigabytes. A shortened copy is not worth that."""
        lists = {
            (site.owner, site.node.name)
            for site in self._catalogue.sites.values()
            if site.node.op == "TensorListFromTensor"
            and not site.loop
            and site.owner not in self._catalogue.opaque
        }
        for function, name in sorted(lists):
            node = self._bodies[function].by_name[name]
            dtype = tf.as_dtype(node.attr["element_dtype"].type)
            node.input[0] = self._builder(function).add("GuaranteeConst", node.input[0], T=dtype)

    def _builder(self, function: str) -> NodeBuilder:
        return NodeBuilder(self._bodies[function], OWN_OPS)

    def _predicate(self, place: ConditionPlace) -> tuple[str, list[str]]:
        """The tensor that says whether the loop goes on, and the control inputs that put a
        constant in the same loop and branch."""
        body = self._bodies[place.function]
        if not place.loop_cond:
            return next(iter(body.function.ret.values())), []
        inputs = body.by_name[place.loop_cond].input
        holds = self._builder(place.function).add("Identity", *inputs, T=tf.bool)
        return holds, [after(holds)]

    def _replace(self, place: ConditionPlace, predicate: str) -> None:
        body = self._bodies[place.function]
        if place.loop_cond:
            body.by_name[place.loop_cond].input[0] = predicate
        else:
            body.function.ret[next(iter(body.function.ret))] = predicate

    def _iteration_number(self, place: ConditionPlace, loop: str) -> tuple[str, tf.DType] | None:
        """tf.while_loop gives every While op a counter. A TF1 loop has none, so it gets one."""
        body = self._bodies[place.function]
        built = [site.node for site in self._catalogue.loops[loop].sites]
        if not place.loop_cond:
            first = body.function.signature.input_arg[0]
            counts = "_num_original_outputs" in built[0].attr or first.name.endswith("_counter")
            return (first.name, tf.as_dtype(first.type)) if counts else None
        variables = (node for node in built if node.op in ENTERS and not node.attr["is_constant"].b)
        enter = body.by_name[next(variables).name]
        # The counter starts whenever that variable does, so in the same outer loop and branch.
        builder, dtype = self._builder(place.function), tf.as_dtype(enter.attr["T"].type)
        arrived = builder.add("Identity", enter.input[0], *control_inputs(enter), T=dtype)
        zero = builder.constant(0, tf.int32, after(arrived))
        counter = builder.iteration_counter(enter, body.by_name[place.loop_cond], zero)
        return counter.number, tf.int32
