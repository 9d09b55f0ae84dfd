"""Follows each handle, and the memory of each reference variable, to the ops that receive it."""

from collections import defaultdict
from typing import Literal, NamedTuple

from loopbench.graph.effects import effect_of, has
from loopbench.protocol.loop_graph import LoopGraph, Node, Nodes

ANY = "any state"  # stands for a handle whose origin the graph does not show
FLOW = ("Enter", "Exit", "Merge", "Switch", "_SwitchN", "NextIteration")


class Handle(NamedTuple):
    """What one input of an op may refer to.

    A TF1 reference variable travels as a `ref`, and then as `memory`: a plain tensor that still
    shares the variable's buffer, so that whichever op computes with it reads the variable.
    """

    state: str
    form: Literal["resource", "ref", "memory"]
    private_to: tuple[str, ...] | None = None  # if made anew each time: the loops around its maker


Arrivals = defaultdict[str, set[tuple[int, Handle]]]  # by node, each with the input's place


def argument(number: int) -> str:
    """The name, inside a function, of the state that one of its handle arguments refers to."""
    return f"argument {number}"


def passes_on(node: Node, place: int) -> bool:
    """Whether the op hands this input on without looking at it."""
    if node.op in ("Merge", "IdentityN"):
        return True
    return place == 0 and (effect_of(node).does == "route" or node.op == "Print")


def arrivals(graph: LoopGraph, nodes: Nodes, function: str = "") -> Arrivals:
    """`nodes` are the graph's own, or those of one of its functions."""
    consumers: defaultdict[str, list[tuple[Node, int, int]]] = defaultdict(list)
    for node in nodes.values():
        for place, (name, port) in enumerate(node.inputs):
            consumers[name].append((node, place, port))
    arrived: Arrivals = defaultdict(set)
    waiting = _origins(graph, nodes, function)
    while waiting:
        name, only_port, handle = waiting.pop()
        for node, place, port in consumers[name]:
            if only_port in (None, port) and (place, handle) not in arrived[node.name]:
                arrived[node.name].add((place, handle))
                waiting += _onwards(nodes, node, place, handle)
    return arrived


_Leaving = list[tuple[str, int | None, Handle]]  # a node, its output (None for all), and the handle


def _origins(graph: LoopGraph, nodes: Nodes, function: str) -> _Leaving:
    found: _Leaving = []
    arguments = [node.name for node in nodes.values() if node.op == "_Arg" and node.holds]
    for node in (node for node in nodes.values() if node.holds):
        effect = effect_of(node)
        if function and node.name in arguments:
            found.append((node.name, 0, Handle(argument(arguments.index(node.name)), "resource")))
        elif not node.state_inputs and (node.op == "_Arg" or effect.does in ("create", "stage")):
            state = f"named {node.resource}" if node.resource else f"of {function}/{node.name}"
            loops = () if function else graph.nesting(node.loop)
            is_ref = node.holds == "ref" and effect.state == "variable"
            private_to = loops if has(node, "fresh") else None
            found.append((node.name, 0, Handle(state, "ref" if is_ref else "resource", private_to)))
        elif node.holds == "resource" and effect.does not in ("route", "create"):
            found.append((node.name, None, Handle(ANY, "resource")))
    return found


def _onwards(nodes: Nodes, node: Node, place: int, handle: Handle) -> _Leaving:
    effect = effect_of(node)
    if node.op in ("NextIteration", "Exit") and node.loop in (handle.private_to or ()):
        handle = handle._replace(private_to=None)  # it outlives the iteration that made it
    port = place if node.op == "IdentityN" else 0 if node.op == "Merge" else None
    if handle.form == "resource":
        if effect.does == "create" and place in node.state_inputs:  # an array for its gradient
            state = handle.state if handle.state == ANY else f"{handle.state} {node.resource}"
            return [(node.name, 0, handle._replace(state=state))]
        return [(node.name, port, handle)] if passes_on(node, place) else []
    if (passes_on(node, place) and node.op in FLOW) or (place == 0 and node.holds == "ref"):
        return [(node.name, port, handle)]
    memory = handle._replace(form="memory")
    if effect.does == "write" and node.holds != "ref":
        # A queue, an array or a resource variable may keep the very memory that it is given.
        readers = (
            n for n in nodes.values() if effect_of(n).state == effect.state and n.state_inputs
        )
        return [(reader.name, None, memory) for reader in readers if reader.holds != "ref"]
    may_share = effect.does in ("compute", "check", "run", "unknown") and not has(node, "copies")
    return [(node.name, port, memory)] if may_share or passes_on(node, place) else []
