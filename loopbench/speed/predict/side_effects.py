"""Which ops have side effects, and which edges exist only to keep those in order."""

from collections import defaultdict

from loopbench.graph.body import behind_identities, carries
from loopbench.graph.effects import effect_of, is_plumbing
from loopbench.graph.shared_state import pair_of, shared_state
from loopbench.protocol.loop_graph import LoopGraph, Node


def is_stateful(node: Node) -> bool:
    touches_state = node.stateful or bool(node.state_inputs)
    return touches_state and not is_plumbing(node) and effect_of(node).state != "tensor array"


def is_awaited(node: Node) -> bool:
    """In a tf.function, the next iteration waits for every stateful op but reads and tf.random."""
    effect = effect_of(node)
    return is_stateful(node) and effect.does != "read" and effect.state != "random stream"


def members(graph: LoopGraph, loop: str) -> list[Node]:
    """The loop's nodes, including those of its inner loops."""
    inside = {name for name in graph.loops if loop in graph.nesting(name)}
    return [node for node in graph.nodes.values() if node.loop in inside]


def ordering_edges(graph: LoopGraph, loop: str) -> dict[str, set[str]]:
    """For each node of the loop, those that it would not wait for if nothing were stateful."""
    nodes = members(graph, loop)
    edges: defaultdict[str, set[str]] = defaultdict(set)
    for node in nodes if any(map(is_stateful, nodes)) else ():
        edges[node.name] = {name for name in node.controls if _stands_for_effect(graph, name)}
        if node.op == "Print":  # it hands on its first input only once it has the others
            edges[node.name] |= {name for name, _ in node.inputs[1:]}
        edges[node.name] -= {name for name, _ in node.inputs[: 1 if node.op == "Print" else None]}
    return edges


def _stands_for_effect(graph: LoopGraph, name: str) -> bool:
    """A stateful inner loop or cond is waited for as a whole, through an Exit or a Merge."""
    node = behind_identities(graph.nodes, name)
    return (
        is_stateful(node) or node.op == "Exit" or (node.op == "Merge" and not carries(graph, node))
    )


def users(graph: LoopGraph, origin: Node) -> list[Node]:
    """The ops that need its value in the same iteration, nearest first."""
    consumers: defaultdict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes.values():
        for name, _ in node.inputs:
            consumers[name].append(node)
        # Inside a branch, an op with only constant inputs follows the predicate by control edges.
        for name in node.controls:
            if not _stands_for_effect(graph, name):
                consumers[name].append(node)
    found, seen = [origin], {origin.name}
    for node in found:
        for user in consumers[node.name]:
            if user.name not in seen and user.op != "NextIteration":
                seen.add(user.name)
                found.append(user)
    return found[1:]


def feeds_back(graph: LoopGraph, writer: Node, slow: Node) -> bool:
    """Whether the slow op takes a value from the variable that `writer` changes."""
    conflicts = shared_state(graph).conflicts
    for node in graph.nodes.values():
        conflict = conflicts.get(pair_of(writer.name, node.name))
        reads_it = conflict and conflict.kind == "variable" and effect_of(node).does == "read"
        if reads_it and node.loop and slow in users(graph, node):
            return True
    return False
