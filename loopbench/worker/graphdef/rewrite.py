"""Applies a setting to a copy of a program's graph, so that the program needs no editing."""

import itertools
import zlib
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from loopbench.protocol.jobs import Prints
from loopbench.worker.graphdef.catalogue import Catalogue, Site
from loopbench.worker.graphdef.conditions import Conditions, Counters
from loopbench.worker.graphdef.nodes import (
    all_nodes,
    control_inputs,
    data_inputs,
    endpoint,
    function_attributes,
)

Length = int | Counters | None  # after how many iterations loops stop, or what counts them
_copies = itertools.count()


def rewritten(
    original: Any,
    catalogue: Catalogue,
    windows: Mapping[str, int],
    prints: Prints,
    seed: int,
    top: str = "",
    length: Length = None,
) -> Any:
    """A changed copy of a GraphDef. `top` is the library function that is the program, if any."""
    graph = tf.compat.v1.GraphDef()
    graph.CopyFrom(original)
    functions = {function.signature.name: function for function in graph.library.function}
    bodies = {name: function.node_def for name, function in functions.items()}
    bodies[""] = bodies[top] if top else graph.node
    nodes = {(owner, node.name): node for owner, body in bodies.items() for node in body}
    for name, window in windows.items():
        for site in catalogue.loops[name].sites:
            nodes[site.owner, site.node.name].attr["parallel_iterations"].i = window
    for key, site in {(site.owner, site.node.name): site for site in catalogue.prints}.items():
        if prints == "drop":
            _drop_print(nodes[key], bodies[site.owner])
        elif prints == "capture":
            _capture_print(nodes[key], site, bodies[site.owner], bool(site.owner or top))
    for site in catalogue.calls_with_loops:
        call = nodes[site.owner, site.node.name]
        _inline(call, functions[call.attr["f"].func.name], in_session=not top)
    if isinstance(length, Counters):
        Conditions(catalogue, functions, bodies, top).count(length)
    elif length:
        Conditions(catalogue, functions, bodies, top).limit(length)
    for node in nodes.values():
        if _takes_a_seed(node):
            node.attr["seed"].i, node.attr["seed2"].i = seed, zlib.crc32(node.name.encode()) + 1
    return graph


def _inline(call: Any, function: Any, in_session: bool) -> None:
    """TensorFlow runs some calls as one op, whose loops no trace shows. A Session does so as its
    optimiser sees fit, and Keras 2 keeps an RNN whole in case a GPU's version replaces it."""
    if "_noinline" in function.attr and function.attr["_noinline"].b:
        return
    if function.attr.pop("api_implements", None) is not None or in_session:
        call.attr["_lower_as_multi_device_function"].b = True


def _takes_a_seed(node: Any) -> bool:
    """Whether the op has no seed, and accepts one. Fractional pooling may refuse it."""
    refuses = "deterministic" in node.attr and not node.attr["deterministic"].b
    return "seed2" in node.attr and node.attr["seed"].i == node.attr["seed2"].i == 0 and not refuses


def _drop_print(node: Any, body: Any) -> None:
    """Leaves in the print's place an op that does nothing."""
    passed_on, controls = data_inputs(node)[:1], control_inputs(node)
    if node.op == "Print":
        node.op = "Identity"
    elif not any(other.op.endswith("Switch") for other in body):
        node.op, passed_on = "NoOp", []
    else:  # in TF1's control flow, only its inputs keep an op inside its loop or branch
        text = next((other for other in body if other.name == endpoint(passed_on[0])[0]), node)
        types = [tf.string.as_datatype_enum]
        if text.op == "StringFormat" and data_inputs(text):
            passed_on, types = data_inputs(text), text.attr["T"].list.type
            controls += control_inputs(text)
        node.op = "IdentityN"
        node.attr["T"].list.type.extend(types)
    node.input[:] = [*passed_on, *dict.fromkeys(controls)]
    for key in set(node.attr) - {"T"}:
        del node.attr[key]


def _capture_print(node: Any, site: Site, body: Any, in_function: bool) -> None:
    """Makes every execution write one record, with a label, to file descriptor 2."""
    if node.op == "Print":
        node.attr["first_n"].i = -1
        node.attr["message"].s = (site.added_message + site.own_message).encode()
        return
    node.attr["output_stream"].s, node.attr["end"].s = b"stderr", b"\n"
    if site.added_message:
        label = body.add(name=f"{node.name}_label", op="Const")
        label.attr["dtype"].type = tf.string.as_datatype_enum
        label.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(site.added_message + " "))
        if not in_function:  # a constant in a v1 loop needs an edge to be in that loop
            label.input.append("^" + node.input[0].split(":")[0])
        parts = [label.name + ":output:0" * in_function, node.input[0]]
        joined = body.add(name=f"{node.name}_labelled", op="StringJoin", input=parts)
        joined.attr["N"].i, joined.attr["separator"].s = 2, b""
        node.input[0] = joined.name + ":output:0" * in_function


def rename_functions(graph: Any) -> None:
    """Gives the library's functions new names: one process cannot hold two of a name."""
    suffix = f"_copy{next(_copies)}"
    names = {function.signature.name for function in graph.library.function}
    for function in graph.library.function:
        function.signature.name += suffix
    del graph.library.gradient[:]
    del graph.library.registered_gradients[:]
    for _, node in all_nodes(graph):
        if node.op in names:
            node.op += suffix
        for _key, called in function_attributes(node):
            if called.name in names:
                called.name += suffix
