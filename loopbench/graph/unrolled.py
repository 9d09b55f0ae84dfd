"""The executed graph with its loops unrolled: every op of every iteration, and what it waits for.

    unrolled = Unrolled.of_survey(survey)           # raises Unmodelled, with the reason
    settings = survey.loop_settings(4)              # other loops keep their own setting
    for number, step in enumerate(unrolled.steps):  # a topological order at any setting
        for earlier, reason in unrolled.before(number, settings): ...

A step is known by its place in `steps`. Branches and trip counts are those of the traced call.
"""

import bisect
import functools
import operator
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from loopbench.graph import words
from loopbench.graph.body import SWITCHES, Reason, Slot, Unmodelled, bodies, predicate_of
from loopbench.graph.effects import is_plumbing
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Access, GraphRun, Survey, TooLong, Trace
from loopbench.protocol.extent import Cut
from loopbench.protocol.loop_graph import Loop, LoopGraph, Node

MOST_STEPS = 1_500_000
LoopSettings = Mapping[str, int]  # the parallel_iterations of some loops, by name
Iteration = tuple[int, ...]  # one number for each loop around a node, outermost first


class UnrolledStep(NamedTuple):
    """An op in one iteration, or the moment at which an iteration starts or is done."""

    kind: Literal["op", "start", "done"]
    node: Node | None  # None unless it is an op
    loop: str | None
    iteration: Iteration  # the last iteration of a loop only finds that the condition is false
    live: bool  # a dead op waits as a live one does, but does no work; start and done are not live
    row: int | None  # in the trace; None if it is not live, is a Const or NoOp, or was folded

    @property
    def access(self) -> Access:
        return self.node.name if self.node else "", self.iteration


class Unrolled:
    def __init__(self, graph: LoopGraph, trace: Trace | TooLong, cut: Cut | None = None) -> None:
        """The trace is of a call with every setting at 1, and of a shortened copy if `cut`."""
        if graph.unknown:
            raise Unmodelled(words.opaque(graph.unknown))
        self.graph, self.cut = graph, cut
        self.steps: list[UnrolledStep] = []
        self._waits: list[tuple[int, ...]] = []
        self._reasons: list[tuple[Reason, ...]] = []
        self._dones: dict[int, list[int]] = {}  # for a start: the done steps of its frame
        self._merged: dict[int, tuple[list[int], int]] = {}  # all inputs; how many it waits for
        self._undecided: dict[int, list[int]] = {}  # Merges for which several inputs may be live
        # For a loop's last Exit: the step that began the loop, and that Exit in each iteration.
        self._exits: dict[int, tuple[int, list[int]]] = {}
        self._bodies = bodies(graph)
        self._ran = Executions(graph, trace)
        self._latest: dict[str, int] = {}
        self._live: dict[str, bool] = {}
        self._add_iteration(None, (), -1)

    @staticmethod
    def of_survey(survey: Survey) -> "Unrolled":
        if not isinstance(run := survey.execution, GraphRun):
            raise Unmodelled(reach(survey).why)
        return Unrolled(run.graph, run.traces[0], survey.cut)

    def setting_of(self, loop: str, settings: LoopSettings) -> int:
        return settings.get(loop) or self.graph.loops[loop].parallel_iterations

    def before(self, step: int, settings: LoopSettings) -> list[tuple[int, Reason]]:
        """The steps that must end before this one begins.

        Only a start step depends on the setting: it waits until the iteration that lies
        parallel_iterations behind it is done. That edge has the reason "window", and so has every
        edge into a done step or out of a start step.
        """
        edges = list(zip(self._waits[step], self._reasons[step], strict=False))
        if (retired := self._retired(step, settings)) is not None:
            edges.append((retired, "window"))
        return edges

    def rows_in(self, trace: Trace) -> list[int | None]:
        """For each step, its row in another trace of the same survey, if it ran there."""
        rows = Executions(self.graph, trace).rows
        return [rows[s.node.name].get(s.iteration) if s.node else None for s in self.steps]

    def inputs_of_merge(self, step: int) -> list[int]:
        """All of them, with those of the branches that were not taken."""
        return self._merged[step][0] if step in self._merged else []

    @property
    def undecided(self) -> list[int]:
        """The Merges of which the trace does not show the input that they took."""
        return list(self._undecided)

    def happens_before(
        self,
        chosen: Sequence[int],
        settings: LoopSettings,
        either_way: Collection[str] = (),
        strongest: bool = False,
        any_length: Collection[str] = (),
    ) -> list[int]:
        """A bitset for each chosen step: bit j is set if chosen[j] must end before it begins.

        The Merges named in `either_way`, and the undecided ones, could take any input. They
        wait for what all their inputs wait for or, if `strongest`, for what any does.
        The loops in `any_length` could end sooner. Of the steps before such a loop, its results
        wait for those that they would wait for at any length. `chosen` must then be sorted.
        """
        places = {step: place for place, step in enumerate(chosen)}
        choices = self._undecided | {
            step: inputs
            for step, (inputs, _) in (self._merged.items() if either_way else ())
            if (node := self.steps[step].node) and node.name in either_way
        }
        join = operator.or_ if strongest else operator.and_
        found = [0] * len(chosen)
        reach: list[int] = []
        for step, waits in enumerate(self._waits[: max(chosen, default=-1) + 1]):
            bits = 0
            if step in choices:
                bits = functools.reduce(join, (reach[choice] for choice in choices[step]))
                waits = waits[self._merged[step][1] :]
            elif step in self._dones and (retired := self._retired(step, settings)) is not None:
                bits = reach[retired]
            for earlier in waits:
                if (more := reach[earlier]) is not bits:
                    # Equal sets share one object, which keeps a long loop's memory small.
                    both = bits | more
                    bits = more if both == more else bits if both == bits else both
            if step in self._exits and self.steps[step].loop in any_length:
                began, exits = self._exits[step]
                since = -1 << bisect.bisect(chosen, began)
                bits &= since | functools.reduce(operator.and_, (reach[e] for e in exits[:-1]), -1)
            if step in places:
                found[places[step]] = bits
                bits |= 1 << places[step]
            reach.append(bits)
        return found

    def _retired(self, step: int, settings: LoopSettings) -> int | None:
        """For a start step, the done step that parallel_iterations makes it wait for."""
        if step not in self._dones:
            return None
        start = self.steps[step]
        number = start.iteration[-1] - self.setting_of(start.loop or "", settings)
        return self._dones[step][number] if number >= 0 else None

    def _add(self, step: UnrolledStep, waits: tuple[int, ...], reasons: tuple[Reason, ...]) -> int:
        self.steps.append(step)
        self._waits.append(waits)
        self._reasons.append(reasons)
        return len(self.steps) - 1

    def _add_frame(self, loop: str, around: Iteration) -> int:
        """Adds one entry to a loop. Gives the step at which all its iterations are done."""
        body, latest = self._bodies[loop], self._latest
        dones: list[int] = []
        began, exits = len(self.steps), {name: list[int]() for name in body.exits}
        for number in range(self._ran.last.get((loop, around), 0) + 1):
            if len(self.steps) > MOST_STEPS:
                raise Unmodelled(
                    f"the call runs over {MOST_STEPS:,} ops, too many to analyse; use fewer "
                    "iterations"
                )
            iteration = (*around, number)
            # Any one NextIteration starts an iteration, and each of them needs the condition.
            waits = (latest[body.condition],) if number and body.condition else ()
            start = self._add(
                UnrolledStep("start", None, loop, iteration, False, None), waits, ("control",)
            )
            self._dones[start] = dones
            ends = self._add_iteration(loop, iteration, start)
            for name, steps in exits.items():
                steps.append(latest[name])
            ends += [latest[name] for name in body.ends]
            ends += dones[-1:] or [latest[name] for name in body.enters]
            done = UnrolledStep("done", None, loop, iteration, False, None)
            dones.append(self._add(done, tuple(ends), _setting_edges(len(ends))))
        self._exits |= {steps[-1]: (began, steps) for steps in exits.values()}
        # A dead Exit is held back until the whole frame is done.
        latest.update((name, dones[-1]) for name in body.exits if not self._live[name])
        return dones[-1]

    def _add_iteration(self, loop: str | None, iteration: Iteration, start: int) -> list[int]:
        """Gives the steps at which its inner loops are done."""
        latest, is_live, rows = self._latest, self._live, self._ran.rows
        taken = self._ran.port_taken
        inner = []
        for part in self._bodies[loop].parts:
            if isinstance(part, Loop):
                inner.append(self._add_frame(part.name, iteration))
                continue
            node, needs, reasons = part.node, part.needs, part.reasons
            row = rows[node.name].get(iteration)
            if node.op == "Merge":
                needs, reasons, live = self._merge(part, iteration)
            else:
                live = node.op == "ControlTrigger" or all(map(is_live.__getitem__, needs))
                if live and row is None:
                    live = all(taken(switch, iteration) == port for switch, port in part.switches)
            # The runtime folds and shares some stateless ops after it has handed out the graph.
            if live != (row is not None) and (
                (rows[node.name] or (node.stateful and not is_plumbing(node)))
                and not (self.cut and self.cut.error)
            ):
                raise Unmodelled(f"the trace and the graph disagree on whether {node.path} ran")
            waits = tuple(map(latest.__getitem__, needs))
            if part.opens:
                waits, reasons = (*waits, start), (*reasons, "window")
            step = UnrolledStep("op", node, loop, iteration, live, row)
            latest[node.name], is_live[node.name] = self._add(step, waits, reasons), live
        return inner

    def _merge(
        self, slot: Slot, iteration: Iteration
    ) -> tuple[tuple[str, ...], tuple[Reason, ...], bool]:
        """A Merge waits for its control inputs and one live input; a dead one waits for all."""
        node, needs = slot.node, slot.needs
        inputs = list(range(len(node.inputs)))
        if slot.carries:
            later = iteration[-1] > 0
            inputs = [n for n in inputs if (slot.reasons[n] == "carried value") == later]
        live = [n for n in inputs if self._may_be_live(*node.inputs[n], iteration)]
        traced = self._ran.rows[node.name]
        if traced and iteration not in traced:
            live = []
        taken = live[:1] or inputs
        if len(live) > 1:
            self._undecided[len(self.steps)] = [self._latest[needs[n]] for n in live]
        if len(inputs) > 1:
            self._merged[len(self.steps)] = [self._latest[needs[n]] for n in inputs], len(taken)
        kept = [*taken, *range(len(node.inputs), len(needs))]
        return tuple(needs[n] for n in kept), tuple(slot.reasons[n] for n in kept), bool(live)

    def _may_be_live(self, name: str, port: int, iteration: Iteration) -> bool:
        node = self.graph.nodes[name]
        return self._live[name] and (
            node.op not in SWITCHES or self._ran.port_taken(node, iteration) in (port, None)
        )


@functools.cache
def _setting_edges(count: int) -> tuple[Reason, ...]:
    """One tuple for all iterations, which keeps a long loop's memory small."""
    reason: Reason = "window"
    return (reason,) * count


class Executions:
    """Finds the row of a trace in which each op of each iteration ran.

    A trace names only the innermost iteration. At parallel_iterations=1 the outer iterations take
    turns, so they are the ones that were seen last.
    """

    def __init__(self, graph: LoopGraph, trace: Trace | TooLong) -> None:
        if isinstance(trace, TooLong):
            raise Unmodelled(words.TOO_LONG)
        self._graph = graph
        self.rows: dict[str, dict[Iteration, int]] = {name: {} for name in graph.nodes}
        self.last: dict[tuple[str, Iteration], int] = {}  # by loop and the iteration around it
        self._read(trace)
        self._witnesses: defaultdict[tuple[str, int], list[tuple[str, int]]] = defaultdict(list)
        for node in graph.nodes.values():
            for name, port in node.inputs if node.op != "Merge" else ():
                if (switch := graph.nodes[name]).op in SWITCHES:
                    self._witnesses[predicate_of(graph.nodes, switch)].append((node.name, port))

    def _read(self, trace: Trace) -> None:
        nodes = [self._graph.nodes[name] for name in trace.names]
        current: dict[str | None, Iteration] = {None: ()}
        for row, (op, number) in enumerate(zip(trace.op, trace.iteration, strict=True)):
            node = nodes[op]
            if node.loop is None:
                # A function that an op runs may hold a namesake, so a repeat here is no fault.
                self.rows[node.name].setdefault((), row)
                continue
            around = current.get(self._graph.loops[node.loop].parent)
            if around is None or number < self.last.get((node.loop, around), 0):
                raise Unmodelled(
                    f"the trace has {node.path} running in an order that the graph does not explain"
                )
            iteration = current[node.loop] = (*around, number)
            self.last[node.loop, around] = number
            if self.rows[node.name].setdefault(iteration, row) != row:
                raise Unmodelled(f"the trace has {node.path} twice in one iteration")

    def port_taken(self, switch: Node, iteration: Iteration) -> int | None:
        """Known once an op ran that takes its input from any Switch with this predicate."""
        witnesses = self._witnesses[predicate_of(self._graph.nodes, switch)]
        return next((port for name, port in witnesses if iteration in self.rows[name]), None)
