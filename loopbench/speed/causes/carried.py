"""What a loop's carried values rule out."""

import re
from collections import defaultdict

from loopbench.graph.body import behind_identities, carries, closure
from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.speed.predict.side_effects import members

_Edges = defaultdict[str, list[str]]
_PICKS_AN_ELEMENT = re.compile(r"Gather|Slice|TensorListGetItem|TensorArrayRead")
_ACCUMULATES = re.compile(r"Add|Sub|TensorList(SetItem|PushBack|PopBack)|TensorArrayWrite")


def recurs(graph: LoopGraph, loop: str) -> bool:
    """Whether some loop variable is computed from its last value, beyond being added to."""
    nodes, inputs, users = _data_flow(graph, loop)
    for name, node in nodes.items():
        if node.loop == loop and carries(graph, node):
            cycle = closure([name], users.__getitem__).keys() & closure([name], inputs.__getitem__)
            others = (nodes[member] for member in cycle if not _ACCUMULATES.match(nodes[member].op))
            if any(effect_of(node).does != "route" for node in others):
                return True
    return False


def may_split(graph: LoopGraph, loop: str, slow: Node) -> bool:
    """Whether the slow op is a callback that also takes data which is new in each iteration and
    does not come from the chain. A bare counter, such as the number of a page, is no such data.

    TensorFlow already overlaps every op that does not need the carried value, so only work that it
    cannot see is left to move.
    """
    if effect_of(slow).does != "call":
        return False
    nodes, inputs, users = _data_flow(graph, loop)
    chained = closure([slow.name], users.__getitem__)
    variables = (name for name, node in nodes.items() if _changes(graph, node))
    changing = closure(variables, users.__getitem__)
    own = (name for name in inputs[slow.name] if name not in chained)
    behind = closure(own, inputs.__getitem__)
    return any(_brings_data(nodes[name], name in changing) for name in behind)


def _data_flow(graph: LoopGraph, loop: str) -> tuple[dict[str, Node], _Edges, _Edges]:
    """The loop's ops, and by name each one's inputs and users."""
    nodes = {node.name: node for node in members(graph, loop)}
    inputs: _Edges = defaultdict(list)
    users: _Edges = defaultdict(list)
    for name, node in nodes.items():
        # The condition only says whether there is another iteration, and hands it no data.
        for before, _ in node.inputs if node.op != "LoopCond" else ():
            if before in nodes:
                inputs[name].append(before)
                users[before].append(name)
    return nodes, inputs, users


def _changes(graph: LoopGraph, node: Node) -> bool:
    """Whether it is a loop variable that the body does not just hand on."""
    if not carries(graph, node):
        return False
    (step,) = (graph.nodes[n] for n, _ in node.inputs if graph.nodes[n].op == "NextIteration")
    handed = behind_identities(graph.nodes, step.inputs[0][0])
    return handed.op != "Switch" or handed.inputs[0][0] != node.name


def _brings_data(node: Node, changing: bool) -> bool:
    does = effect_of(node).does
    picks = does == "call" or bool(_PICKS_AN_ELEMENT.search(node.op))
    return does == "take" or (changing and picks)
