"""What a pipeline's graph says about it: how it batches, and what could vary between drains."""

from dataclasses import dataclass, field
from typing import Any

from tensorflow.core.framework import dataset_options_pb2

from loopbench.worker.pipelines import nodes

_SELECTING = ("TakeDataset", "TakeWhileDataset", "SkipDataset", "ShardDataset")
_RANDOM = ("Random", "Multinomial", "TruncatedNormal", "SampleDistorted", "SamplingDataset")


@dataclass
class Traits:
    batched: bool = False
    batch_size: int | None = None
    drops_remainder: bool = False
    shuffles: bool = False
    selects: bool = False  # takes or skips by position, so another order selects other samples
    random: bool = False  # draws random numbers for something other than a shuffle
    producers: int = 1  # the most different enqueue ops that fill one queue
    least_held_back: int | None = None  # the smallest min_after_dequeue of a shuffle queue
    races: list[str] = field(default_factory=list)  # why a schedule could change the order


def read_traits(graph_def: Any, roots: list[str], names: set[str] | None) -> Traits:
    batching = nodes.last_batch_ops(graph_def, roots)
    sizes = {scope.constant(node, nodes.BATCH_SIZE_INPUT[node.op]) for scope, node in batching}
    traits = Traits(
        batched=bool(batching),
        batch_size=sizes.pop() if len(sizes) == 1 else None,
        drops_remainder=any(nodes.drops_remainder(*each) for each in batching),
    )
    held_back, parallel = [], []
    sloppy_by_default = False
    for scope, node in nodes.reachable(graph_def, names):
        if "Shuffle" in node.op:
            traits.shuffles = True
        elif any(word in node.op for word in _RANDOM) and "Stateless" not in node.op:
            traits.random |= "Dummy" not in node.op
        traits.selects |= node.op in _SELECTING
        if "min_after_dequeue" in node.attr:
            held_back.append(node.attr["min_after_dequeue"].i)
        if node.op == "OptionsDataset":
            options = dataset_options_pb2.Options.FromString(node.attr["serialized_options"].s)
            sloppy_by_default |= options.HasField("deterministic") and not options.deterministic
        one_call = node.op.startswith("ParallelMap") and scope.constant(node, -1) == 1
        if ("deterministic" in node.attr or "sloppy" in node.attr) and not one_call:
            parallel.append(node)
    traits.least_held_back = min(held_back, default=None)
    if any(_sloppy(node, sloppy_by_default) for node in parallel):
        traits.races.append("a parallel tf.data step is not deterministic")
    elif parallel and traits.random:
        traits.races.append("parallel tf.data calls may share a random generator")
    return traits


def _sloppy(node: Any, by_default: bool) -> bool:
    if "sloppy" in node.attr:
        return node.attr["sloppy"].b or by_default
    return {b"true": False, b"false": True}.get(node.attr["deterministic"].s, by_default)
