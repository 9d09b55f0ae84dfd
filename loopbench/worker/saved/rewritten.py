"""A saved call as a rewrite makes it, starting from the state of the call as written."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from loopbench.errors import ProgramError
from loopbench.protocol.levers import Rewrite
from loopbench.protocol.recording import Retraced, SavedCall, SavedFunction, SavedSession, parsed
from loopbench.worker.graphdef.library import all_nodes, functions_by_name
from loopbench.worker.saved.store import Store

_MOST_OF_A_SHAPE = 16  # whole numbers; a longer list of them is data


def rewritten_call(
    saved: SavedCall, graph: Any, rewrite: Rewrite, retraced: Sequence[Retraced], store: Store
) -> tuple[SavedCall, Any]:
    """Takes a call and its GraphDef, and gives another. Without the Python, XLA is applied to the
    graph as it was traced."""
    found = next((retrace for retrace in retraced if retrace.rewrite == rewrite), None)
    if found and found.saved:
        other = parsed(SavedCall, store.get(found.saved), store.folder)
        if isinstance(other.form, SavedSession) and isinstance(saved.form, SavedSession):
            other = other.model_copy(update={"form": _with_state_of(saved.form, other.form)})
        _take_data(graph, new := store.graph(other.graph))
        return other, new
    if found or rewrite.lines:
        raise ProgramError(found.error if found else "its Python could not be traced again")
    if rewrite.jit_compile is not None:
        assert isinstance(saved.form, SavedFunction)
        top = functions_by_name(graph)[saved.form.name]
        top.attr["_XlaMustCompile"].b = rewrite.jit_compile
    return saved, graph


def _with_state_of(first: SavedSession, second: SavedSession) -> SavedSession:
    """Gives the second run of a program the first run's weights and feeds, which may differ."""
    if first.reads.keys() != second.reads.keys() or second.feeds.keys() - first.feeds.keys():
        raise ProgramError("with the edit, the call uses other variables or placeholders")
    steps = list(second.steps)
    if first.reads:  # the first step then assigns the variables, in the order of their reads
        values = dict(zip(first.reads, first.steps[0].feeds.values(), strict=True))
        feeds = dict(zip(steps[0].feeds, map(values.__getitem__, second.reads), strict=True))
        steps[0] = steps[0].model_copy(update={"feeds": feeds})
    return second.model_copy(update={"steps": steps, "feeds": first.feeds})


def _take_data(first: Any, second: Any) -> None:
    """Copies the first graph's data into the second.

    An array that Python drew at random while it built a graph is a constant in it, and differs
    between the two. Such constants are paired by their dtypes and shapes, in order.
    """
    old, new = _data(first), _data(second)
    for kind in old.keys() & new.keys():
        lost = [nodes for content, nodes in old[kind].items() if content not in new[kind]]
        drawn = [nodes for content, nodes in new[kind].items() if content not in old[kind]]
        for before, after in zip(lost, drawn, strict=True) if len(lost) == len(drawn) else ():
            for node in after:
                node.attr[kind[0]].CopyFrom(before[0].attr[kind[0]])


def _data(graph: Any) -> dict[tuple[Any, ...], dict[bytes, list[Any]]]:
    """The constants that are arrays of data: by the attribute that holds the value, dtype and
    shape, and then by that value."""
    found: dict[tuple[Any, ...], dict[bytes, list[Any]]] = defaultdict(dict)
    for _, node in all_nodes(graph):
        if node.op == "Const" and node.attr["value"].tensor.tensor_content:  # else it is one value
            key, shape = "value", node.attr["value"].tensor.tensor_shape
        elif node.op == "ImmutableConst":
            key, shape = "memory_region_name", node.attr["shape"].shape
        else:
            continue
        dtype, sizes = (
            tf.as_dtype(node.attr["dtype"].type),
            [dimension.size for dimension in shape.dim],
        )
        if math.prod(sizes) > (1 if dtype.is_floating else _MOST_OF_A_SHAPE):
            content = node.attr[key].SerializeToString()
            found[key, dtype, *sizes].setdefault(content, []).append(node)
    return found
