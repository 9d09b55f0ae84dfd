"""Reads a pipeline's GraphDef: its stages, how it batches, and what could vary between drains."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from loopbench.graph.effects import listed_effect
from loopbench.protocol.pipeline import Hazard, Shared, SharedKind, Stage, StageKind, Traits
from loopbench.worker.graphdef.library import (
    GraphBody,
    PlacedNode,
    functions_by_name,
    reachable,
)
from loopbench.worker.graphdef.nodes import WHILES, data_inputs, keeps_order, node_name
from loopbench.worker.pipelines.lines import Lines
from loopbench.worker.pipelines.loops import deciding_its_end, racing_nests
from loopbench.worker.tf_private.eager import has_op_determinism

_SELECTING = ("TakeDataset", "TakeWhileDataset", "SkipDataset", "ShardDataset")
_CHOOSING = ("Filter", "While", "GroupBy", "Unique")
_ENDLESS = 1 << 62  # where the range that enumerate() zips with stops, at least
# The place of the first of the two seeds among the inputs of the ops that take them as tensors.
SEED_INPUT = {"RandomDataset": 0, "RandomDatasetV2": 0, "SamplingDataset": 2} | dict.fromkeys(
    ("ShuffleDataset", "ShuffleDatasetV3", "ShuffleAndRepeatDataset", "ShuffleAndRepeatDatasetV2"),
    2,
)
# The ops that make batches, each with the place of the batch size among its inputs.
_BATCH_SIZE_INPUT = {
    "QueueDequeueMany": 1,
    "QueueDequeueManyV2": 1,
    "QueueDequeueUpTo": 1,
    "QueueDequeueUpToV2": 1,
    "BatchDataset": 1,
    "BatchDatasetV2": 1,
    "ParallelBatchDataset": 1,
    "PaddedBatchDataset": 1,
    "PaddedBatchDatasetV2": 1,
    "MapAndBatchDataset": -3,
}
# Past these, an earlier batch is no longer what arrives.
_REGROUPING = ("Unbatch", "FlatMap", "Interleave", "TensorSlice")


@dataclass
class StageNodes:
    """A stage, with what makes it up in one GraphDef."""

    stage: Stage
    sites: list[PlacedNode] = field(default_factory=list)
    queue: str | None = None  # that its threads fill
    racing: list[PlacedNode] = field(default_factory=list)  # the ops in a loop that share state


def parts_of(
    graph_def: Any, roots: list[str], names: Collection[str] | None, lines: Lines
) -> list[StageNodes]:
    """The stages that could affect the samples, in the same order for every build."""
    sites = list(reachable(graph_def, names))
    ops = {site.node.op for site in sites}
    sloppy = any(n.op == "OptionsDataset" and keeps_order(n) is False for _, n in sites)
    caches = (site for site in sites if site.node.op.startswith("CacheDataset"))
    cached = {fed.place for body, node in caches for fed in body.feeding(node)}
    parts, unseeded = [], []
    for site in sites:
        op = site.node.op
        # In sample_from_datasets, random numbers pick the order and not the values.
        picks = op.startswith("RandomDataset") and "DirectedInterleaveDataset" in ops
        if "Shuffle" in op or (picks and not _is_seeded(site)):
            kind: StageKind = "shuffle_queue" if "Queue" in op else "shuffle"
            anew = _reshuffles(site.node) and site.place not in cached
            shuffle = Stage(kind, lines(site), seeded=_is_seeded(site), reshuffles=anew)
            parts.append(StageNodes(shuffle, [site]))
        elif op.startswith("SnapshotDataset"):
            parts.append(StageNodes(Stage("snapshot", lines(site)), [site]))
        elif state_of(site) == "random" and not _is_seeded(site):
            unseeded.append(site)
        elif stage := _parallel(site, sloppy, lines):
            parts.append(StageNodes(stage, [site]))
    parts += _racing_loops(sites, lines)
    if unseeded:
        parts.append(StageNodes(Stage("random", lines(unseeded[0]), seeded=False), unseeded))
    batching = _last_batch_ops(graph_def, roots)
    if dropping := [site for site in batching if _drops_remainder(*site)]:
        parts.append(StageNodes(Stage("last_batch", lines(dropping[0])), dropping))
    mark_joined(parts, _zipped(sites))
    return parts


def _is_seeded(site: PlacedNode) -> bool:
    body, node = site
    if (first := SEED_INPUT.get(node.op)) is not None:
        return (body.constant_input(node, first), body.constant_input(node, first + 1)) != (0, 0)
    return "seed2" not in node.attr or bool(node.attr["seed"].i or node.attr["seed2"].i)


def _reshuffles(node: Any) -> bool:
    key = "reshuffle_each_iteration"
    return node.op.startswith("Shuffle") and (key not in node.attr or node.attr[key].b)


def state_of(site: PlacedNode) -> SharedKind | None:
    """What the node changes as it runs, so that its next output may differ."""
    effect = listed_effect(site.node.op)
    if not effect or "Shuffle" in site.node.op:
        return None
    if effect.does == "draw" or effect.state == "random stream":
        return "random"
    if effect.does == "call":
        return "python"
    # Outside functions, variables are only given their first value, or count the epochs.
    written = effect.does == "write" and effect.state in ("variable", "table")
    return "variable" if written and site.body.function else None


def shared_by(sites: Iterable[PlacedNode], lines: Lines) -> Shared | None:
    """The state that parallel calls of these nodes would share, if any.

    A callback is named last, as it seldom keeps state. An inner dataset is not shared, since each
    call makes its own.
    """
    found: dict[SharedKind | None, PlacedNode] = {}
    for site in sites:
        if site.node.op == "RandomShuffle":
            found.setdefault("random", site)
        elif "Dataset" not in site.node.op:
            found.setdefault(state_of(site), site)
    kinds: tuple[SharedKind, ...] = ("random", "variable", "python")
    return next((Shared(kind, lines(found[kind])) for kind in kinds if kind in found), None)


def _parallel(site: PlacedNode, sloppy_by_default: bool, lines: Lines) -> Stage | None:
    body, node = site
    if node.op == "MapAndBatchDataset":
        calls, overtakes = body.constant_input(node, -2), False
    elif "deterministic" in node.attr or "sloppy" in node.attr:
        counted = node.op.startswith(("ParallelMap", "ParallelInterleave", "ParallelFilter"))
        calls = body.constant_input(node, -1) if counted else None
        kept = keeps_order(node)
        overtakes = kept is False or (kept is None and sloppy_by_default)
    else:
        return None
    kind: StageKind = "interleave" if "Interleave" in node.op else "map"
    # With op determinism, TensorFlow itself makes a stage sequential where that could matter.
    if (kind == "map" and calls == 1) or has_op_determinism():
        return None
    shares = shared_by(body.with_callees([node]), lines)
    if not (overtakes or shares):
        return None
    kind = "batch" if node.op == "ParallelBatchDataset" else kind
    width = calls if calls and calls > 1 else None
    return Stage(kind, lines(site), width, overtakes, shares=shares)


def _racing_loops(sites: list[PlacedNode], lines: Lines) -> Iterator[StageNodes]:
    for loops, ops in racing_nests(sites, lambda site: shared_by([site], lambda _: None)):
        at = tuple(map(lines, loops))
        stage = Stage("loop", at[0], shares=shared_by(ops, lines), others=at)
        yield StageNodes(stage, loops, racing=ops)


def _deciding(site: PlacedNode) -> list[PlacedNode]:
    """What a filter's choice, or the length of a loop, depends on."""
    return deciding_its_end(site) if site.node.op in WHILES else site.body.feeding(site.node)


def read_traits(
    graph_def: Any,
    roots: list[str],
    names: Collection[str] | None,
    stages: list[Stage],
    lines: Lines,
) -> Traits:
    batching = _last_batch_ops(graph_def, roots)
    sizes = {body.constant_input(node, _BATCH_SIZE_INPUT[node.op]) for body, node in batching}
    sites = list(reachable(graph_def, names))
    states = [state_of(site) for site in sites]
    held_back = (n.attr["min_after_dequeue"].i for _, n in sites if "min_after_dequeue" in n.attr)
    choosing = (site for site in sites if any(word in site.node.op for word in _CHOOSING))
    python = sites[states.index("python")] if "python" in states else None
    return Traits(
        batched=bool(batching),
        batch_size=sizes.pop() if len(sizes) == 1 else None,
        drops_remainder=any(stage.kind == "last_batch" for stage in stages),
        shuffles=any("Shuffle" in site.node.op for site in sites),
        selects=any(site.node.op in _SELECTING for site in sites),
        random="random" in states,
        least_held_back=min(held_back, default=None),
        hazards=list(_hazards(stages)),
        stages=stages,
        python=python and Shared("python", lines(python)),
        state=shared_by((s for s in sites if state_of(s) != "python"), lines),
        stateful=any(states),
        chooses_at_random=any(
            state_of(fed) in ("random", "variable") for site in choosing for fed in _deciding(site)
        ),
    )


def _hazards(stages: Iterable[Stage]) -> Iterator[Hazard]:
    for stage in stages:
        if stage.kind == "threads":
            yield Hazard("threads", threads=stage.width)
        elif stage.kind == "shared_producer":
            yield Hazard("shared_producer")
        elif stage.overtakes:
            yield Hazard("overtakes", stage.kind)
        elif stage.shares and stage.shares.kind != "python":
            yield Hazard("loop") if stage.kind == "loop" else Hazard("shares", stage.kind)


def _zipped(sites: Iterable[PlacedNode]) -> Iterator[PlacedNode]:
    """All that feeds a zip of several datasets with data, and not just a count or random seeds."""
    for body, node in (site for site in sites if site.node.op == "ZipDataset"):
        if (
            len(data := [source for source in body.inputs(node) if not _only_counts(body, source)])
            > 1
        ):
            yield from (site for source in data for site in body.feeding(source))


def mark_joined(parts: Iterable[StageNodes], joined: Iterable[PlacedNode]) -> None:
    places = {site.place for site in joined}
    for part in parts:
        own = {site.place for site in part.sites}
        if places & (own | {("", part.queue)}):
            part.stage = replace(part.stage, before_join=True)


def _only_counts(body: GraphBody, node: Any) -> bool:
    while before := [source for source in body.inputs(node) if "Dataset" in source.op]:
        node = before[0]
    if node.op == "RangeDataset":
        return (body.constant_input(node, 1) or 0) > _ENDLESS
    return node.op.startswith("RandomDataset") or node.op == "TensorDataset"


def _last_batch_ops(graph_def: Any, roots: Iterable[str]) -> list[PlacedNode]:
    """The batching ops nearest to the outputs. An earlier one shapes samples, not batches."""
    functions = functions_by_name(graph_def)
    fillers: dict[str, list[str]] = {}
    for node in graph_def.node:
        if node.op in ("QueueEnqueue", "QueueEnqueueV2", "MakeIterator"):
            holder = node.input[1 if node.op == "MakeIterator" else 0]
            fillers.setdefault(node_name(holder), []).append(node.name)
    top = GraphBody(graph_def)
    stack = [(top, root) for root in roots]
    seen, found = set(), []
    while stack:
        body, reference = stack.pop()
        node = body.by_name.get(node_name(reference))
        if node is None or (body, node.name) in seen:
            continue
        seen.add((body, node.name))
        if node.op in _BATCH_SIZE_INPUT:
            found.append(PlacedNode(body, node))
        elif node.op == "OneShotIterator":
            factory = functions[node.attr["dataset_factory"].func.name]
            inner = GraphBody(graph_def, factory)
            stack += [(inner, result) for result in factory.ret.values()]
        elif not any(word in node.op for word in _REGROUPING):
            filling = fillers.get(node.name, []) if body is top else []
            stack += [(body, name) for name in data_inputs(node) + filling]
    return found


def _drops_remainder(body: GraphBody, node: Any) -> bool:
    """Whether a batching op may discard a last batch that is not full."""
    if node.op.startswith("Queue"):
        return "Many" in node.op
    if node.op in ("BatchDataset", "PaddedBatchDataset"):
        return False
    return body.constant_input(node, -1) is not False
