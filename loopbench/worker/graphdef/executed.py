"""Reads the GraphDef that TensorFlow executed, and traces its ops and loops to the program."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from loopbench.errors import ProgramError
from loopbench.graph.effects import has, is_print
from loopbench.protocol.extent import OWN_OPS
from loopbench.protocol.loop_graph import Loop, LoopGraph, Opaque
from loopbench.worker.graphdef.catalogue import Catalogue, OpSite
from loopbench.worker.graphdef.node_reader import NodeReader
from loopbench.worker.graphdef.nodes import ENTERS, WHILES, frame_name, frames_of


def loop_graph(
    partitions: Sequence[Any], catalogue: Catalogue, reader: NodeReader, captured: Sequence[Any]
) -> LoopGraph:
    """`captured` has the tensors that the graph's arguments stand for."""
    nodes = {node.name: node for partition in partitions for node in partition.node}
    frames = frames_of(nodes)
    loops: dict[str, Loop] = {}
    names: dict[str | None, str | None] = {None: None}
    unknown = Opaque("devices") if len(partitions) > 1 else None
    for enter in (node for node in nodes.values() if node.op in ENTERS):
        if (frame := frame_name(enter)) in names or OWN_OPS in enter.name:
            continue
        name = _loop_name(enter, catalogue)
        if name is None or name in loops:
            name, unknown = frame, Opaque("unplaced_loop", frame)
        names[frame] = name
        built = catalogue.loops.get(name)
        loops[name] = Loop(
            name,
            frames[enter.name],
            built.parallel_iterations if built else enter.attr["parallel_iterations"].i,
            catalogue.source_of_loop(name) if built else None,
        )
    read = {}
    for node in nodes.values():
        site = catalogue.site_of(node.name)[0]
        as_built = site if site and site.node.op == node.op else None
        read[node.name] = dataclasses.replace(
            reader.node(node),
            path=catalogue.path_of(node.name),
            loop=names[frames[node.name]],
            source=catalogue.line_behind(site) if site else None,
            enters=names[frame_name(node)] if node.op in ENTERS else None,
            invariant=node.op in ENTERS and node.attr["is_constant"].b,
            message=_message(node, site) or None,
            colliding=reader.colliding(as_built.function, as_built.node) if as_built else None,
        )
        if node.op in WHILES:
            unknown = Opaque("while_op", node.name)
    readers = (node for node in read.values() if has(node, "opens") or "GetNext" in node.op)
    read_at = next((node.source for node in readers), None)
    for node in (node for node in nodes.values() if node.op == "_Arg" and captured):
        read[node.name] = reader.captured(read[node.name], captured[node.attr["index"].i], read_at)
    loops = {
        name: dataclasses.replace(loop, parent=names[loop.parent]) for name, loop in loops.items()
    }
    return reader.graph(read, loops, unknown)


def require_setting(
    partitions: Sequence[Any], catalogue: Catalogue, settings: Mapping[str, int]
) -> None:
    """Raises if a loop ran with another setting than the results would be reported for."""
    for node in (node for partition in partitions for node in partition.node):
        name = _loop_name(node, catalogue) if node.op in (*ENTERS, *WHILES) else None
        if (
            name
            and name in settings
            and (found := node.attr["parallel_iterations"].i) != settings[name]
        ):
            raise ProgramError(
                f"The loop {name} ran with parallel_iterations={found}, not {settings[name]}. "
                "One function seems to be called from loops in and out of scope; widen --scope."
            )


def messages(partitions: Sequence[Any], catalogue: Catalogue) -> list[str]:
    """The texts that start the records of the prints that survived pruning."""
    prints = (node for partition in partitions for node in partition.node if is_print(node.op))
    return sorted({_message(node, catalogue.site_of(node.name)[0]) for node in prints} - {""})


def _loop_name(node: Any, catalogue: Catalogue) -> str | None:
    site = catalogue.site_of(node.name)[0]
    owners = (name for name, loop in catalogue.loops.items() if any(s is site for s in loop.sites))
    return next(owners, None)


def _message(node: Any, site: OpSite | None) -> str:
    if node.op == "Print":
        message = node.attr["message"].s.decode(errors="replace")
        return f"{message}[" if node.attr["U"].list.type else message
    if site is None or not node.op == site.node.op == "PrintV2":
        return ""
    return site.added_message or site.own_message
