"""Applies a setting to a copy of a program's graph, so that the program needs no editing."""

import zlib
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from loopbench.protocol.jobs import Prints
from loopbench.worker.graphdef.catalogue import Catalogue, OpSite
from loopbench.worker.graphdef.conditions import ConditionEditor, TripCounters
from loopbench.worker.graphdef.editing import NodeBuilder, after, become, set_attributes
from loopbench.worker.graphdef.library import GraphBody, all_nodes, functions_by_name
from loopbench.worker.graphdef.nodes import (
    control_inputs,
    data_inputs,
    node_name,
)

Length = int | TripCounters | None  # after how many iterations loops stop, or what counts them


def rewritten(
    original: Any,
    catalogue: Catalogue,
    settings: Mapping[str, int],
    prints: Prints,
    seed: int,
    top: str = "",
    length: Length = None,
) -> Any:
    """A changed copy of a GraphDef. `settings` has the parallel_iterations of each loop to change.
    `top` is the library function that is the program, if any."""
    graph = tf.compat.v1.GraphDef()
    graph.CopyFrom(original)
    functions = functions_by_name(graph)
    bodies = {name: GraphBody(graph, function) for name, function in functions.items()}
    bodies[""] = bodies[top] if top else GraphBody(graph)

    def copy_of(site: OpSite) -> Any:
        return bodies[site.owner].by_name[site.node.name]

    for name, parallel_iterations in settings.items():
        for site in catalogue.loops[name].sites:
            copy_of(site).attr["parallel_iterations"].i = parallel_iterations
    # A function that is called from several places holds each of its prints only once.
    for site in {(site.owner, site.node.name): site for site in catalogue.prints}.values():
        if prints == "drop":
            _drop_print(copy_of(site), bodies[site.owner])
        elif prints == "capture":
            _capture_print(copy_of(site), site, bodies[site.owner])
    for call in map(copy_of, catalogue.calls_with_loops):
        _inline(call, functions[call.attr["f"].func.name], in_session=not top)
    if isinstance(length, TripCounters):
        ConditionEditor(catalogue, bodies).count(length)
    elif length:
        ConditionEditor(catalogue, bodies).limit(length)
    for _, node in all_nodes(graph):
        if _takes_a_seed(node):
            set_attributes(node, seed=seed, seed2=zlib.crc32(node.name.encode()) + 1)
    return graph


def _inline(call: Any, function: Any, in_session: bool) -> None:
    """Has TensorFlow inline a call, since a trace shows no loop inside a call that runs as one op.

    A Session's optimiser may leave any call whole. Keras 2 marks an RNN to stay whole, so that a
    GPU's version can replace it.
    """
    if "_noinline" in function.attr and function.attr["_noinline"].b:
        return
    if function.attr.pop("api_implements", None) is not None or in_session:
        call.attr["_lower_as_multi_device_function"].b = True


def _takes_a_seed(node: Any) -> bool:
    """Whether the op has no seed, and accepts one. Fractional pooling may refuse it."""
    refuses = "deterministic" in node.attr and not node.attr["deterministic"].b
    return "seed2" in node.attr and node.attr["seed"].i == node.attr["seed2"].i == 0 and not refuses


def _drop_print(node: Any, body: GraphBody) -> None:
    """Leaves in the print's place an op that does nothing."""
    printed = data_inputs(node)[0]
    if node.op == "Print":
        become(node, "Identity", [printed], kept=["T"])
    elif not any(other.op.endswith("Switch") for other in body.node_defs):
        become(node, "NoOp", [])
    else:  # in TF1's control flow, only its inputs keep an op inside its loop or branch
        text = body.by_name.get(node_name(printed), node)
        if text.op == "StringFormat" and data_inputs(text):
            waited_for = control_inputs(node)
            node.input.extend(name for name in control_inputs(text) if name not in waited_for)
            types = list(map(tf.as_dtype, text.attr["T"].list.type))
            become(node, "IdentityN", data_inputs(text), T=types)
        else:
            become(node, "IdentityN", [printed], T=[tf.string])


def _capture_print(node: Any, site: OpSite, body: GraphBody) -> None:
    """Makes every execution write one record, with a label, to file descriptor 2."""
    if node.op == "Print":
        set_attributes(node, first_n=-1, message=site.added_message + site.own_message)
        return
    set_attributes(node, output_stream="stderr", end="\n")
    if site.added_message:
        builder, text = NodeBuilder(body, node.name), node.input[0]
        # A constant in a TF1 loop needs an edge to be in that loop.
        controls = [] if body.function else [after(text)]
        label = builder.constant(
            f"{site.added_message} ", tf.string, *controls, name=f"{node.name}_label"
        )
        node.input[0] = builder.add(
            "StringJoin", label, text, name=f"{node.name}_labelled", N=2, separator=""
        )
