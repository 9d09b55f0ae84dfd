"""Finds the state that each op touches, with the ops of the functions and datasets that it runs.

An op that runs a function as one op touches all that the function touches. The order inside such
a function cannot be forced, so whatever could race in there is noted as something that no proof
can vouch for.
"""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, computed_field

from loopbench.graph import words
from loopbench.graph.body import behind_identities, closure
from loopbench.graph.effects import StateKind, effect_of, has, op_has
from loopbench.graph.guards import contested_merges
from loopbench.graph.handles import ANY, Arrivals, Handle, argument, arrivals, passes_on
from loopbench.graph.kernels import unsteady_kernels
from loopbench.protocol.loop_graph import LoopGraph, Node, Nodes, Source, place_of

OUTSIDE = "Python and files"
_BLIND = ("_Retval", "Shape", "ShapeN", "Size", "Rank")  # they never look at a tensor's elements

Gap = Literal[
    "unknown_op",
    "unseen_function",
    "hidden_race",
    "sloppy_dataset",
    "dataset_threads",
    "op_order",
    "first_ready",
    "xla_random",
]


@dataclass(frozen=True)
class Unvouched:
    """An op that stands in the way of a proof."""

    gap: Gap
    """Why it rules out a proof. `unknown_op`: loopbench cannot vouch for what it does.
    `unseen_function`: a function is recursive, or a dataset's graph cannot be read. `hidden_race`:
    ops may race inside a function that runs as one op. `sloppy_dataset`: a dataset has
    deterministic=False. `dataset_threads`: a dataset's threads share state. `op_order`: it can add
    or write in another order each time. `first_ready`: a Merge can have two live inputs.
    `xla_random`: XLA ignores its seed."""
    op: str
    """The op's type."""
    source: Source | None
    """The line that made it."""
    path: Annotated[str, Field(exclude=True)]  # names the op if it has no source

    @property
    def place(self) -> str:
        return place_of(self.op, self.source, self.path)

    @property
    def rounding_only(self) -> bool:
        return self.gap == "op_order" and op_has(self.op, "rounds")

    @property
    def may_race(self) -> bool:
        """Whether the schedule could change more here than the rounding."""
        return not (self.rounding_only or self.gap == "xla_random")

    @computed_field
    @property
    def reason(self) -> str:
        """The gap, as a sentence."""
        return words.unvouched(self)


class Touch(NamedTuple):
    node: Node
    op: Node  # the node itself, or the op inside its functions that touches the state
    state: str
    kind: StateKind
    writes: bool
    private_to: tuple[str, ...] | None = None  # as in Handle
    stages: tuple[str, ...] = ()  # the dataset stages around `op`; with any, it can run at any time


def clashes(touches: Iterable[Touch]) -> Iterator[tuple[Touch, Touch]]:
    """Each pair of touches of one state in which the first writes, even a write with itself."""
    by_kind: defaultdict[StateKind, defaultdict[str, list[Touch]]]
    by_kind = defaultdict(lambda: defaultdict(list))
    for touch in dict.fromkeys(touches):
        by_kind[touch.kind][touch.state].append(touch)
    for states in by_kind.values():
        for state, own in states.items():
            others = (
                [*itertools.chain(*states.values())] if state == ANY else own + states.get(ANY, [])
            )
            yield from itertools.product((touch for touch in own if touch.writes), others)


class Touches:
    def __init__(self, graph: LoopGraph) -> None:
        self._graph = graph
        self._gaps: list[Unvouched] = []
        self._of_function = functools.cache(self._read_function)
        self._reading: set[str] = set()
        found = self._read(graph.nodes, "", compiled=False)
        self._check_datasets(found)
        self.in_graph = [touch for touch in found if not touch.stages]
        self.unvouched = list({(op.gap, op.place): op for op in self._gaps}.values())

    def _note(self, gap: Gap, node: Node) -> None:
        self._gaps.append(Unvouched(gap, node.op, node.source, node.path))

    def _read(self, nodes: Nodes, function: str, compiled: bool) -> list[Touch]:
        arrived = arrivals(self._graph, nodes, function)
        found = [t for node in nodes.values() for t in _own_touches(node, arrived, function)]
        # An Assign of another size swaps the memory, so it matters when an Identity took the old.
        assigned = {touch.state for touch in found if touch.op.op == "Assign"}
        for node in nodes.values():
            found += [
                Touch(node, node, handle.state, "variable", False)
                for _, handle in arrived[node.name]
                if node.op == "Identity" and handle.form == "ref" and handle.state in assigned
            ]
            does = effect_of(node).does
            if node.sloppy:
                self._note("sloppy_dataset", node)
            if compiled and does == "draw" and effect_of(node).state == "random stream":
                self._note("xla_random", node)
            if does == "unknown" and not (compiled and "Xla" in node.op):
                self._note("unknown_op", node)
            if not self._graph.functions.keys() >= set(node.calls) or (
                does == "run" and not node.calls
            ):
                self._note("unseen_function", node)
            else:
                found += self._through_functions(node, arrived, compiled or node.compiled)
        if not compiled:  # XLA has kernels of its own
            for node in unsteady_kernels(self._graph, nodes):
                self._note("op_order", node)
            for node in contested_merges(nodes):
                self._note("first_ready", node)
        return _with_dataset_loops(nodes, found)

    def _through_functions(self, node: Node, arrived: Arrivals, compiled: bool) -> Iterator[Touch]:
        given = [[h for at, h in arrived[node.name] if at == place] for place in node.state_inputs]
        for name in node.calls:
            inner = self._graph.functions[name].values()
            count = sum(op.op == "_Arg" and bool(op.holds) for op in inner)
            # Where the handles cannot be matched with the arguments, each may be any of them.
            each = given if count == len(given) else [[*itertools.chain(*given)]] * count
            handles = {argument(number): found for number, found in enumerate(each)}
            shared = Counter(h.state for h in itertools.chain(*given) if h.state != ANY)
            for touch in self._of_function(name, compiled):
                outer = [(h.state, h.private_to) for h in handles.get(touch.state, ())]
                unmapped = ANY if touch.state in handles else touch.state
                for state, private_to in outer or [(unmapped, None)]:
                    # The function orders the uses of each argument, but not of two that are one.
                    if touch.writes and not compiled and (has(node, "loops") or shared[state] > 1):
                        self._note("hidden_race", touch.op)
                    if touch.writes and has(node, "parallel"):
                        self._note("dataset_threads", touch.op)
                    stages = touch.stages
                    if effect_of(node).does == "stage":
                        stages += (node.name,)
                    yield Touch(node, touch.op, state, touch.kind, touch.writes, private_to, stages)

    def _read_function(self, name: str, compiled: bool) -> list[Touch]:
        """What a call of the function touches beyond the state that it makes for itself."""
        nodes = self._graph.functions[name]
        if name in self._reading:
            self._note("unseen_function", next(node for node in nodes.values() if node.calls))
            return []
        self._reading.add(name)
        found = self._read(nodes, name, compiled)
        self._reading.remove(name)

        def needs(node: str) -> list[str]:
            return [*nodes[node].controls, *(before for before, _ in nodes[node].inputs)]

        earlier = functools.cache(lambda node: closure([node.name], needs))
        # With TF1's control flow inside, an edge no longer shows that one op waits for another.
        flat = not any(node.op == "Merge" for node in nodes.values())
        for writer, other in () if compiled else clashes(t for t in found if not t.stages):
            if not flat or not (
                writer.node.name in earlier(other.node) or other.node.name in earlier(writer.node)
            ):
                self._note("hidden_race", writer.op)
        return [touch for touch in found if touch.private_to is None or touch.stages]

    def _check_datasets(self, touches: list[Touch]) -> None:
        """A dataset runs ahead of the graph, so it must share nothing that changes. It may draw
        random numbers or call Python, if it is read once and one element after another."""
        graph = self._graph
        hidden = [node for nodes in graph.functions.values() for node in nodes.values()]
        passes = sum(1 + bool(node.loop) for node in graph.nodes.values() if has(node, "opens"))
        passes += 2 * sum(has(node, "opens") for node in hidden)
        in_turn = passes <= 1 and not any(has(n, "forks") for n in (*graph.nodes.values(), *hidden))
        for writer, other in clashes(touches):
            alone = writer.stages == other.stages and writer.kind in (
                "random stream",
                "Python state",
            )
            if (writer.stages or other.stages) and not (in_turn and alone):
                self._note("dataset_threads", (writer if writer.stages else other).op)


def _own_touches(node: Node, arrived: Arrivals, function: str) -> Iterator[Touch]:
    effect = effect_of(node)
    for place, handle in sorted(arrived[node.name], key=str):
        looks = not (passes_on(node, place) or node.op in _BLIND or effect.does == "print")
        if handle.form != "resource" and looks and not _only_reshapes(node, place):
            writes = effect.changes and place in node.state_inputs
            yield Touch(node, node, handle.state, "variable", writes, handle.private_to)
    if not effect.state or effect.does in ("create", "check"):
        return
    if effect.does == "stage":
        yield Touch(
            node, node, f"of {function}/{node.name}", effect.state, True, None, (node.name,)
        )
    elif effect.state == "Python state":
        yield Touch(node, node, OUTSIDE, effect.state, effect.changes)
    elif effect.state == "random stream":  # the op's own
        yield Touch(node, node, f"of {function}/{node.name}", effect.state, True)
    else:
        for place in node.state_inputs or [-1]:  # a staging area is found with no handle
            handles = [handle for at, handle in arrived[node.name] if at == place]
            for state, _, private_to in handles or [Handle(ANY, "resource")]:
                yield Touch(node, node, state, effect.state, effect.changes, private_to)


def _only_reshapes(node: Node, place: int) -> bool:
    views = ("Reshape", "Squeeze", "ExpandDims", "Bitcast", "StopGradient", "EnsureShape")
    return place == 0 and node.op in views


def _with_dataset_loops(nodes: Nodes, touches: list[Touch]) -> list[Touch]:
    """AutoGraph turns `for x in dataset` into a scan, which a reduce then reads to its end. So
    what the scan's function touches, it touches in order, and while that reduce runs."""
    uses = Counter(name for node in nodes.values() for name, _ in node.inputs)
    touching = {touch.node.name for touch in touches}
    readers = {}
    for reduce in nodes.values():
        if reduce.op == "ReduceDataset" and reduce.inputs and reduce.name not in touching:
            stage = behind_identities(nodes, reduce.inputs[0][0])
            if stage.op == "TakeWhileDataset" and uses[stage.name] == 1:
                stage = behind_identities(nodes, stage.inputs[0][0])
            if stage.op == "ScanDataset" and uses[stage.name] == 1:
                readers[stage.name] = reduce
    return [
        touch._replace(node=readers[touch.node.name], stages=touch.stages[:-1])
        if touch.node.name in readers
        else touch
        for touch in touches
    ]
