"""The prints of a program that a count of one call's orders does not cover."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from loopbench.graph.effects import is_print
from loopbench.protocol.loop_graph import LoopGraph, Node, Source
from loopbench.protocol.recording import Recording


@dataclass(frozen=True)
class LeftOutPrint:
    kind: Literal["pipeline", "callback", "other_call", "unlisted"]
    """Where it prints. `pipeline`: in a function that tf.data runs, or an op that fills a queue.
    `callback`: in a Python callback. `other_call`: in another graph call of the script. `unlisted`:
    anywhere in the rest of a recording that does not list its prints."""
    source: Source | None
    """The line that made it."""
    call: str | None = None
    """For `other_call`: that call's name for `--call`, if it was recorded."""


def runs_dataset(node: Node) -> bool:
    """Whether the functions that the op runs or brings are those of tf.data."""
    return node.op == "_Arg" or "Dataset" in node.op or "Iterator" in node.op


def left_out_prints(
    graph: LoopGraph | None, recording: Recording | None, call: str | None
) -> list[LeftOutPrint]:
    """`graph` is that of the `call` which is counted."""
    found = list(_beside(recording, call)) if recording else []
    # A recording has the pipelines that the call reads too, and knows their lines better.
    if graph and not any(other.kind == "pipeline" for other in found):
        datasets = filter(runs_dataset, graph.nodes.values())
        inside = (inner for node in datasets for inner in graph.inside(node))
        found += [LeftOutPrint("pipeline", node.source) for node in inside if is_print(node.op)]
    return list(dict.fromkeys(found))


def _beside(recording: Recording, call: str | None) -> Iterator[LeftOutPrint]:
    if recording.prints is None:
        counted = sum(other.count for other in recording.calls if other.name == call)
        if recording.pipelines or recording.graph_calls > counted:
            yield LeftOutPrint("unlisted", None)
    # The threads that fill a queue make calls of their own.
    in_pipelines = {found.source for found in recording.prints or () if found.run_by == "pipeline"}
    saved = {other.name for other in recording.calls if other.saved}
    for recorded in recording.prints or ():
        if recorded.run_by != "call":
            yield LeftOutPrint(recorded.run_by, recorded.source)
        elif recorded.call in saved - {call}:
            yield LeftOutPrint("other_call", recorded.source, recorded.call)
        elif recorded.call != call and recorded.source not in in_pipelines:
            yield LeftOutPrint("other_call", recorded.source)
