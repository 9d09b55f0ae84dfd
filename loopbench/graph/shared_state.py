"""Finds the ops of a graph that touch shared state, and the pairs of them that conflict."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from loopbench.protocol.loop_graph import (
    CALLBACKS,
    LOOP_STORAGE,
    PLUMBING,
    PRINTS,
    READ_ONLY,
    LoopGraph,
    Node,
)

Kind = Literal["variable", "random stream", "queue", "iterator", "table", "lock", "Python state"]
Pair = tuple[str, str]  # of node names, sorted; an op can conflict with itself in other iterations

_ROUTES = frozenset({"Enter", "Exit", "Merge", "Switch", "_SwitchN", "NextIteration"})
# These hand their first input on without reading it. For a ref variable, that is its live buffer.
_PASS_ON = _ROUTES | {"Identity", "IdentityN", "Reshape", "Squeeze", "ExpandDims", "Bitcast"}
_PASS_ON |= {"StopGradient", "PreventGradient", "EnsureShape", "Print"}
# These copy the buffer or share it, as shapes and alignment decide.
_VIEWS = ("Slice", "StridedSlice", "Split", "Unpack", "Cast", "Transpose", "BroadcastTo", "Tile")
_MAY_SHARE = (*_VIEWS, "CheckNumerics", "TensorList", *LOOP_STORAGE)
_HARMLESS = PLUMBING | PRINTS | {"Assert", "_Send", "_Recv", "_HostSend", "_HostRecv"}
_TAKES = ("Dequeue", "GetNext", "Unstage")
_FILES = ("ReadFile", "WriteFile")
_KINDS: dict[str, Kind] = {
    "Queue": "queue",
    "Iterator": "iterator",
    "Table": "table",
    "Mutex": "lock",
    "Stage": "queue",
    "Unstage": "queue",
    "Rng": "random stream",
    "Stateful": "random stream",
}
_OUTSIDE = "<outside>"  # all that the graph cannot see: Python's objects, files, the clock
_ANY = "<any>"  # a handle whose origin the graph does not show


class Conflict(NamedTuple):
    kind: Kind
    presumed_harmless: bool  # it conflicts only if a callback does more than the graph was told


@dataclass(frozen=True)
class SharedState:
    verbs: dict[str, str]  # for each op that has a conflict: read, write, draw, take or call
    conflicts: dict[Pair, Conflict]

    def presumed_harmless(self, pairs: Iterable[Pair]) -> bool:
        return all(self.conflicts[pair].presumed_harmless for pair in pairs)


class _Reference(NamedTuple):
    origin: str
    form: str  # "resource", "ref", or "buffer" for a plain tensor that shares a ref's memory


def pair_of(one: str, other: str) -> Pair:
    return (one, other) if one <= other else (other, one)


def shared_state(graph: LoopGraph) -> SharedState:
    touches = _touches(graph)
    conflicts: dict[Pair, Conflict] = {}
    for state, users in touches.items():
        for writer in (name for name, writes in users.items() if writes):
            for other in users:
                pair = pair_of(writer, other)
                can_meet = writer != other or graph.nodes[writer].loop is not None
                if can_meet and (pair not in conflicts or conflicts[pair].presumed_harmless):
                    conflicts[pair] = _conflict(state, graph.nodes[writer], graph.nodes[other])
    # tf.py_function runs eagerly, so its Python can use any variable without the graph knowing.
    held = {n for state, users in touches.items() if _is_resource(graph, state) for n in users}
    for callback in (node for node in graph.nodes.values() if node.op == "EagerPyFunc"):
        for name in held:
            conflicts.setdefault(pair_of(callback.name, name), Conflict("variable", True))
    writers = {name for users in touches.values() for name, writes in users.items() if writes}
    names = {name for pair in conflicts for name in pair}
    return SharedState({n: _verb(graph.nodes[n], n in writers) for n in names}, conflicts)


def _is_resource(graph: LoopGraph, state: str) -> bool:
    return state in graph.nodes and graph.nodes[state].holds == "resource"


def _verb(node: Node, writes: bool) -> str:
    if node.op in CALLBACKS:
        return "call"
    if _kind(node) == "random stream":
        return "draw"
    if node.op == "MutexLock" or any(word in node.op for word in _TAKES):
        return "take"
    return "write" if writes else "read"


def _kind(node: Node) -> Kind | None:
    if node.random:
        return "random stream"
    named = (kind for word, kind in _KINDS.items() if word in node.op and "Call" not in node.op)
    return next(named, None)


def _conflict(state: str, *nodes: Node) -> Conflict:
    if state == _OUTSIDE and not all(map(_kind, nodes)):
        return Conflict("Python state", any(node.op == "PyFuncStateless" for node in nodes))
    return Conflict(_kind(nodes[0]) or _kind(nodes[1]) or "variable", False)


def _touches(graph: LoopGraph) -> dict[str, dict[str, bool]]:
    """For each piece of state, the ops that touch it and whether they may change it."""
    arriving = _references(graph)
    touches: dict[str, dict[str, bool]] = defaultdict(dict)
    snapshots = []
    for node in graph.nodes.values():
        changes = node.op not in READ_ONLY
        for place, (origin, form) in _inputs(node, arriving):
            if node.op == "Identity" and form == "ref":
                snapshots.append((origin, node.name))
            elif _reads(node, place):
                writes = changes and (form == "resource" or place in node.state_inputs)
                touches[origin][node.name] = writes or touches[origin].get(node.name, False)
        if node.op in _HARMLESS or node.op.startswith(LOOP_STORAGE):
            continue
        if any(not arriving[node.name, p] for p in node.state_inputs if p < len(node.inputs)):
            touches[_ANY][node.name] = changes
        if node.random:
            touches[node.name][node.name] = True
        elif node.op in (*CALLBACKS, *_FILES) or (
            node.stateful and not node.state_inputs and not node.holds
        ):
            touches[_OUTSIDE][node.name] = node.op != "ReadFile"
    # An Assign of another size swaps the buffer, so it matters when an Identity took the old one.
    for origin, name in snapshots:
        if any(graph.nodes[user].op == "Assign" for user in touches[origin]):
            touches[origin][name] = False
    for state in [state for state in touches if _is_resource(graph, state)]:
        touches[state] |= touches.get(_ANY, {})
    return {
        state: users
        for state, users in touches.items()
        if state not in graph.nodes or not graph.nodes[state].op.startswith(LOOP_STORAGE)
    }


def _reads(node: Node, place: int) -> bool:
    if node.op in ("Merge", "IdentityN", "_Retval", "Shape", "ShapeN", "Size", "Rank", *PRINTS):
        return False
    return place > 0 or node.op not in _PASS_ON


_Arriving = defaultdict[tuple[str, int], set[_Reference]]


def _inputs(node: Node, arriving: _Arriving) -> list[tuple[int, _Reference]]:
    places = range(len(node.inputs))
    return [(place, one) for place in places for one in sorted(arriving[node.name, place])]


def _references(graph: LoopGraph) -> _Arriving:
    """The state that each input of each node may refer to."""
    consumers: dict[str, list[tuple[Node, int, int]]] = defaultdict(list)
    for node in graph.nodes.values():
        for place, (name, port) in enumerate(node.inputs):
            consumers[name].append((node, place, port))
    arriving: _Arriving = defaultdict(set)
    waiting: list[tuple[str, int | None, _Reference]] = [
        (node.name, 0, _Reference(node.name, node.holds))
        for node in graph.nodes.values()
        if node.holds and not node.state_inputs
    ]
    while waiting:
        name, only_port, reference = waiting.pop()
        for node, place, port in consumers[name]:
            if only_port in (None, port) and reference not in arriving[node.name, place]:
                arriving[node.name, place].add(reference)
                if form := _form_passed_on(node, place, reference.form):
                    out = place if node.op == "IdentityN" else 0 if node.op == "Merge" else None
                    waiting.append((node.name, out, _Reference(reference.origin, form)))
    return arriving


def _form_passed_on(node: Node, place: int, form: str) -> str | None:
    passes = node.op in ("Merge", "IdentityN") or (place == 0 and node.op in _PASS_ON)
    if form == "resource":
        return form if passes else None
    if (passes and node.op in _ROUTES) or (place == 0 and node.holds == "ref"):
        return form
    return "buffer" if passes or node.op.startswith(_MAY_SHARE) else None
