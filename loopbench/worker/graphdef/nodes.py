"""Small questions about the nodes of a GraphDef or a FunctionDef."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from loopbench.graph.body import closure
from loopbench.worker.tf_private.protos import DatasetOptions

WHILES = ("While", "StatelessWhile")
ENTERS = ("Enter", "RefEnter")
PASSES_ON = (*ENTERS, "Identity", "RefIdentity", "Switch", "RefSwitch")  # their first input
HELD = "loopbench_held"  # in the name of each op that stands in for a large constant


def endpoint(text: str) -> tuple[str, int]:
    """The node and the output that an input names. A function writes `node:argument:0`."""
    name, *rest = text.lstrip("^").split(":")
    if rest[:1] == ["output_true"]:  # of a Switch
        return name, 1
    return name, int(rest[-1]) if rest and rest[-1].isdigit() else 0


def node_name(text: str) -> str:
    return endpoint(text)[0]


def data_inputs(node: Any) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def control_inputs(node: Any) -> list[str]:
    return [name for name in node.input if name.startswith("^")]


def needed_nodes(graph: Any, wanted: Iterable[str]) -> list[Any]:
    """The nodes of a GraphDef that must run to give the wanted ones, in the graph's order."""
    inputs = {node.name: [node_name(text) for text in node.input] for node in graph.node}
    needed = set(closure((node_name(name) for name in wanted), inputs.__getitem__))
    return [node for node in graph.node if node.name in needed]


def function_attributes(node: Any) -> Iterator[tuple[str, Any]]:
    """Each function that the node's attributes name, with the attribute's key."""
    for key, value in sorted(node.attr.items()):
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield key, function


def must_compile(attributes: Any) -> bool:
    return "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b


def keeps_order(node: Any) -> bool | None:
    """What a tf.data op says of the order of its elements. None leaves it to the options."""
    if node.op == "OptionsDataset":
        options = DatasetOptions.FromString(node.attr["serialized_options"].s)
        return options.deterministic if options.HasField("deterministic") else None
    if "sloppy" in node.attr and node.attr["sloppy"].b:
        return False
    said = node.attr["deterministic"].s if "deterministic" in node.attr else b""
    return {b"true": True, b"false": False}.get(said)


def frame_name(enter: Any) -> str:
    return enter.attr["frame_name"].s.decode()


def frames_of(nodes: Mapping[str, Any]) -> dict[str, str | None]:
    """The frame that each node runs in. An Enter runs outside its loop, an Exit inside."""
    consumers: dict[str, list[str]] = {name: [] for name in nodes}
    for node in nodes.values():
        for name in node.input:
            consumers[node_name(name)].append(node.name)
    stacks: dict[str, tuple[str, ...]] = {name: () for name, n in nodes.items() if not n.input}
    waiting = list(stacks)
    while waiting:
        node = nodes[waiting.pop()]
        stack = stacks[node.name]
        if node.op in ENTERS:
            stack = (*stack, frame_name(node))
        elif node.op in ("Exit", "RefExit"):
            stack = stack[:-1]
        for name in consumers[node.name]:
            if name not in stacks:
                stacks[name] = stack
                waiting.append(name)
    return {name: stacks[name][-1] if stacks.get(name) else None for name in nodes}


def defined_names(graph: tf.Graph, signature: Any) -> dict[str, str]:
    """The name of each op in its FunctionDef, which numbers one whose name is already taken."""
    taken = {argument.name for argument in (*signature.input_arg, *signature.output_arg)}
    names = {}
    for op in graph.get_operations():
        if op.type != "Placeholder":
            spellings = itertools.chain([op.name], (f"{op.name}_{n}" for n in itertools.count()))
            names[op.name] = next(name for name in spellings if name not in taken)
            taken.add(names[op.name])
    return names
