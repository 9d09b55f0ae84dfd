"""Rewrites a copy of a pipeline's GraphDef, so that a stage delivers its input as it stands."""

from collections.abc import Collection, Iterable
from typing import Any

import tensorflow as tf

from loopbench.worker.graphdef.editing import NodeBuilder, become
from loopbench.worker.graphdef.library import PlacedNode, reachable
from loopbench.worker.graphdef.nodes import data_inputs
from loopbench.worker.pipelines.stages import SEED_INPUT, StageNodes, state_of

_DATASET_ATTRS = ("output_types", "output_shapes")
_QUEUE_ATTRS = ("component_types", "shapes", "capacity", "container", "shared_name")
_STATELESS = {
    "RandomUniform": "StatelessRandomUniform",
    "RandomUniformInt": "StatelessRandomUniformInt",
    "RandomStandardNormal": "StatelessRandomNormal",
    "TruncatedNormal": "StatelessTruncatedNormal",
    "Multinomial": "StatelessMultinomial",
    "SampleDistortedBoundingBoxV2": "StatelessSampleDistortedBoundingBox",
}
_ASSIGNING = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")


def make_sequential(graph_def: Any, parts: Iterable[StageNodes]) -> None:
    """Edits these stages. Threads and fetches are not in the graph, so the caller handles them."""
    for part in parts:
        for site in part.sites:
            if part.stage.kind == "takes":
                _share(part.sites[0].node, site.node)
            elif part.stage.kind == "last_batch":
                _keep_remainder(site)
            elif part.stage.kind == "loop":
                site.node.attr["parallel_iterations"].i = 1
            elif part.stage.kind == "random" or site.node.op.startswith("RandomDataset"):
                _seed(site)
            elif part.stage.kind in ("map", "interleave", "batch"):
                _take_turns(site, shares=bool(part.stage.shares))
            else:
                _unshuffle(site)
        if part.stage.kind == "last_batch":
            _forget_shapes(graph_def)


def keep_off_disk(graph_def: Any) -> None:
    """A copy must neither read the program's cache files nor fill them in another order."""
    for site in reachable(graph_def):
        node = site.node
        if node.op.startswith("CacheDataset"):
            in_memory = _add_constant(site, "", tf.string)
            become(node, "CacheDataset", [node.input[0], in_memory], _DATASET_ATTRS)
        elif node.op.startswith("SnapshotDataset"):
            _pass_on(site)


def can_freeze(graph_def: Any, names: Collection[str] | None) -> bool:
    freezable = (*_STATELESS, *_ASSIGNING, "RngReadAndSkip")
    return any(s.node.op in freezable and state_of(s) for s in reachable(graph_def, names))


def freeze(graph_def: Any) -> None:
    """Makes each random op give the same numbers at every call, and stops variables changing."""
    for site in list(filter(state_of, reachable(graph_def))):
        node = site.node
        inputs = data_inputs(node)
        if node.op in _STATELESS:
            inputs.insert(
                1 if node.op == "RandomUniformInt" else len(inputs),
                _add_constant(site, [1, 2], tf.int64),
            )
            if "Tout" in node.attr:
                node.attr["dtype"].type = node.attr["Tout"].type
            kept = set(node.attr) - {"seed", "seed2", "Tout"}
            become(node, _STATELESS[node.op], inputs, kept, Tseed=tf.int64)
        elif node.op in _ASSIGNING:
            become(node, "NoOp", [])
        elif node.op == "RngReadAndSkip":  # it reads a tf.random.Generator, and then moves it on
            _set_input(site, -1, 0, tf.uint64)
        elif node.op in SEED_INPUT:
            _seed(site)


def _share(first: Any, take: Any) -> None:
    """Makes a dequeue or a get_next give what the first one took."""
    if take is not first:
        key = "output_types" if "Iterator" in first.op else "component_types"
        types = list(map(tf.as_dtype, first.attr[key].list.type))
        become(take, "IdentityN", [f"{first.name}:{n}" for n in range(len(types))], T=types)


def _keep_remainder(site: PlacedNode) -> None:
    if site.node.op.startswith("Queue"):
        site.node.op = site.node.op.replace("Many", "UpTo")
    else:
        _set_input(site, -1, False, tf.bool)


def _seed(site: PlacedNode) -> None:
    if (first := SEED_INPUT.get(site.node.op)) is None:
        site.node.attr["seed"].i = site.node.attr["seed2"].i = 1
    else:
        _set_input(site, first, 1, tf.int64)
        _set_input(site, first + 1, 1, tf.int64)


def _take_turns(site: PlacedNode, shares: bool) -> None:
    body, node = site
    if "deterministic" in node.attr and node.attr["deterministic"].HasField("s"):
        node.attr["deterministic"].s = b"true"
    if "sloppy" in node.attr:
        node.attr["sloppy"].b = False
    if node.op.startswith(("ParallelMapDataset", "ParallelFilter")):
        _set_input(site, -1, 1, tf.int32 if node.op == "ParallelMapDataset" else tf.int64)
    elif node.op == "MapAndBatchDataset":
        _set_input(site, -2, 1, tf.int64)
    elif node.op == "ParallelInterleaveDatasetV4" and shares:
        # Left to TensorFlow, the cycle of a plain interleave may differ, and its order with it.
        if (body.constant_input(node, -5) or 0) > 0:
            attrs = (*_DATASET_ATTRS, "f", "Targuments")
            become(node, "InterleaveDataset", data_inputs(node)[:-3], attrs)
        else:
            _set_input(site, -2, 0, tf.int64)
            _set_input(site, -1, 1, tf.int64)


def _unshuffle(site: PlacedNode) -> None:
    node, inputs = site.node, data_inputs(site.node)
    if node.op == "RandomShuffle":
        become(node, "Identity", inputs, ("T",))
    elif node.op.startswith("RandomShuffleQueue"):
        become(node, node.op.replace("RandomShuffle", "FIFO"), inputs, _QUEUE_ATTRS)
    elif node.op.startswith("ShuffleAndRepeatDataset"):
        become(node, "RepeatDataset", [inputs[0], inputs[4]], _DATASET_ATTRS)
    elif "Dataset" in node.op:
        _pass_on(site)


def _pass_on(site: PlacedNode) -> None:
    nothing = _add_constant(site, 0, tf.int64)
    become(site.node, "SkipDataset", [site.node.input[0], nothing], _DATASET_ATTRS)


def _set_input(site: PlacedNode, place: int, value: Any, dtype: tf.DType) -> None:
    site.node.input[place % len(data_inputs(site.node))] = _add_constant(site, value, dtype)


def _add_constant(user: PlacedNode, value: Any, dtype: tf.DType) -> str:
    return NodeBuilder(user.body, f"{user.node.name}/loopbench").constant(value, dtype)


def _forget_shapes(graph_def: Any) -> None:
    """Recorded shapes promise full batches, and TensorFlow would refuse the short one."""
    for function in graph_def.library.function:
        function.attr.pop("_input_shapes", None)
        for argument in function.arg_attr.values():
            argument.attr.pop("_output_shapes", None)
    for _, node in reachable(graph_def):
        node.attr.pop("_output_shapes", None)
        if "output_shapes" in node.attr:
            for shape in node.attr["output_shapes"].list.shape:
                if shape.dim:
                    shape.dim[0].size = -1
