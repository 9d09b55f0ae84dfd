"""Reads the GraphDef that TensorFlow executed into the JSON form of a loop graph."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from loopbench.errors import ProgramError
from loopbench.protocol.loop_graph import PRINTS, Loop, Node
from loopbench.worker import internals
from loopbench.worker.program.catalogue import ENTERS, WHILES, Catalogue, Site

_RESOURCE = tf.resource.as_datatype_enum
_REF_FORMS = {
    f"Ref{op}": op for op in ("Enter", "Exit", "Merge", "Switch", "NextIteration", "Identity")
}


def loop_graph_json(partitions: Sequence[Any], catalogue: Catalogue) -> dict[str, Any]:
    nodes = {node.name: node for partition in partitions for node in partition.node}
    frames = frames_of(nodes)
    loops: dict[str, Loop] = {}
    names: dict[str | None, str | None] = {None: None}
    unknown = "the graph runs on more than one device" if len(partitions) > 1 else None
    for enter in (node for node in nodes.values() if node.op in ENTERS):
        if (frame := frame_name(enter)) in names:
            continue
        name = _loop_name(enter, catalogue)
        if name is None or name in loops:
            name, unknown = frame, f"the loop {frame} cannot be traced back to the program"
        names[frame] = name
        built = catalogue.loops.get(name)
        loops[name] = Loop(
            name,
            frames[enter.name],
            built.parallel_iterations if built else enter.attr["parallel_iterations"].i,
            built.sites[0].source if built else None,
        )
    for node in nodes.values():
        if node.op in WHILES:
            unknown = f"{node.name} runs as one While op, whose iterations are not in the graph"
    return {
        "nodes": [dataclasses.asdict(_node(n, catalogue, frames, names)) for n in nodes.values()],
        "loops": [
            dataclasses.asdict(loop) | {"parent": names[loop.parent]} for loop in loops.values()
        ],
        "unknown": unknown,
    }


def require_setting(
    partitions: Sequence[Any], catalogue: Catalogue, windows: Mapping[str, int]
) -> None:
    """Refuses to file results under a setting that the executed graph does not carry."""
    for node in (node for partition in partitions for node in partition.node):
        name = _loop_name(node, catalogue) if node.op in (*ENTERS, *WHILES) else None
        if (
            name
            and name in windows
            and (found := node.attr["parallel_iterations"].i) != windows[name]
        ):
            raise ProgramError(
                f"The loop {name} ran with parallel_iterations={found}, not {windows[name]}. "
                "One function seems to be called from loops in and out of scope; widen --scope."
            )


def messages(partitions: Sequence[Any], catalogue: Catalogue) -> list[str]:
    """The texts that start the records of the prints that survived pruning."""
    prints = (node for partition in partitions for node in partition.node if node.op in PRINTS)
    return sorted({_message(node, catalogue.site_of(node.name)[0]) for node in prints} - {""})


def frame_name(enter: Any) -> str:
    return enter.attr["frame_name"].s.decode()


def _loop_name(node: Any, catalogue: Catalogue) -> str | None:
    site = catalogue.site_of(node.name)[0]
    owners = (name for name, loop in catalogue.loops.items() if any(s is site for s in loop.sites))
    return next(owners, None)


def frames_of(nodes: Mapping[str, Any]) -> dict[str, str | None]:
    """The frame that each node runs in. An Enter runs outside its loop, an Exit inside."""
    consumers: dict[str, list[str]] = {name: [] for name in nodes}
    for node in nodes.values():
        for name in node.input:
            consumers[endpoint(name)[0]].append(node.name)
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


def endpoint(text: str) -> tuple[str, int]:
    name, _, port = text.lstrip("^").partition(":")
    return name, int(port or 0)


def _message(node: Any, site: Site | None) -> str:
    if node.op == "Print":
        return node.attr["message"].s.decode(errors="replace") + "[" * bool(
            node.attr["U"].list.type
        )
    if site is None or site.op.type != "PrintV2":
        return ""
    return site.added_message or site.own_message


def _node(
    node: Any,
    catalogue: Catalogue,
    frames: Mapping[str, str | None],
    names: Mapping[str | None, str | None],
) -> Node:
    site, exact = catalogue.site_of(node.name)
    definition = internals.op_definition(node.op)
    op = _REF_FORMS.get(node.op, node.op)
    stateful = definition is None or definition.is_stateful
    # Every op that takes or gives state has it among its leading single arguments.
    inputs, outputs = (definition.input_arg, definition.output_arg) if definition else ((), ())
    holds = None
    if (
        op == "_Arg"
        and node.attr["T"].type == _RESOURCE
        or any(a.type == _RESOURCE for a in outputs)
    ):
        holds = "resource"
    elif node.op not in _REF_FORMS and any(argument.is_ref for argument in outputs):
        holds = "ref"
    hidden = _hidden_ops(node, site, catalogue) if exact else set()
    return Node(
        name=node.name,
        op=op,
        path=site.path if site and exact else node.name.replace(f"{internals.WRAPPER}/", ""),
        inputs=tuple(endpoint(name) for name in node.input if not name.startswith("^")),
        controls=tuple(name[1:] for name in node.input if name.startswith("^")),
        loop=names[frames[node.name]],
        source=catalogue.line_behind(site) if site else None,
        stateful=stateful,
        enters=names[frame_name(node)] if op == "Enter" else None,
        invariant=op == "Enter" and node.attr["is_constant"].b,
        holds=holds,
        state_inputs=tuple(n for n, a in enumerate(inputs) if a.is_ref or a.type == _RESOURCE),
        random=stateful and "seed2" in node.attr,
        message=_message(node, site) or None if op in PRINTS else None,
        hides_loop=not hidden.isdisjoint((*WHILES, *ENTERS)),
        hides_print=not hidden.isdisjoint(PRINTS),
    )


def _hidden_ops(node: Any, site: Site | None, catalogue: Catalogue) -> set[str]:
    """The types of the ops in the functions that a node runs as one op."""
    if not any(value.HasField("func") or value.list.func for value in node.attr.values()):
        return set()
    prefixes = tuple(f"{key}/" for key, other in catalogue.sites.items() if other is site)
    return {inner.op.type for key, inner in catalogue.sites.items() if key.startswith(prefixes)}
