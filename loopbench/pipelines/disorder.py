"""Compares what a pipeline delivered with its source: order, values, losses and pairs."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from loopbench.pipelines.placement import late_samples, source_positions
from loopbench.pipelines.result import Loss, PipelineResult, Remark
from loopbench.protocol.evidence import Drained
from loopbench.protocol.pipeline import PipelineReading, Reference, Traits
from loopbench.thresholds import TOO_FEW_SAMPLES


@dataclass
class _DrainFacts:
    """What one drain shows."""

    arrivals: tuple[int, ...] | None = None
    displacement: int | None = None
    late: int | None = None
    duplicated: int | None = None
    lost: int | None = None
    loss: Loss | None = None
    paired: bool | None = None


@dataclass(frozen=True)
class _Sequence:
    """What the sequential copy delivered."""

    columns: list[list[int]]
    slots: list[int]  # the positions that do not fall in a dropped batch
    dropped: list[int]  # the sizes of the batches that the real pipeline drops
    ended: bool
    complete: bool
    ordered: bool  # false if producers with different data leave no one order


def summarise(evidence: Drained, by_graph: bool = True) -> PipelineResult:
    """With `by_graph`, the graph is trusted: if no stage can move a sample, each is taken to be in
    its place, even though its values vary."""
    drains, traits, frozen = evidence.drains, evidence.traits, evidence.frozen
    remarks = [Remark(note.kind, note.numbers) for note in evidence.notes]
    followed, references = (
        (frozen.drains, [frozen.reference]) if frozen else (drains, evidence.references)
    )
    sources = [_source(reference, traits) for reference in references]
    in_place = by_graph and traits.keeps_order and not frozen
    if frozen:
        remarks.append(Remark("frozen"))
    if sources:
        judged = replace(traits, random=False) if frozen else traits
        all_facts = [
            _judge(drain, sources[index % len(sources)], judged, in_place, remarks)
            for index, drain in enumerate(followed)
        ]
    else:
        all_facts = [_DrainFacts() for _ in drains]
    if unknown := evidence.unknown:
        remarks.append(Remark(unknown.kind, error=unknown.error))
    counts = [sum(drain.batches) for drain in drains]
    if min(counts) < max(counts):
        remarks.append(Remark("uneven", (min(counts), max(counts))))
    stopped_at = max((len(d.batches) for d in drains if not d.ended), default=None)
    if stopped_at is not None:
        remarks.append(Remark("stopped", (stopped_at,)))
    arrivals = tuple(facts.arrivals for facts in all_facts if facts.arrivals is not None)
    placed = len(arrivals) == len(followed)
    changed = _changed(evidence, sources)
    pairings = {facts.paired for facts in all_facts}
    if frozen and changed != 0:  # an image and its mask may have been flipped differently
        pairings.add(None)
    lost = _worst(facts.lost for facts in all_facts)
    rates = [n / d.seconds for n, d in zip(counts, drains, strict=True) if n and d.seconds]
    repeatable = False if _contents(drains) > 1 else _repeats(drains, traits, lost, remarks)
    return PipelineResult(
        delivered=min(counts),
        max_displacement=_worst(facts.displacement for facts in all_facts),
        late=_worst(facts.late for facts in all_facts),
        changed=changed,
        duplicated=_worst(facts.duplicated for facts in all_facts),
        lost=lost,
        loss=next(facts.loss for facts in all_facts if facts.lost == lost) if lost else None,
        distinct_orders=1 if in_place and placed else _orders(followed, sources, arrivals),
        repeatable=repeatable,
        paired=False if False in pairings else None if None in pairings else True,
        samples_per_s=statistics.median(rates) if rates else None,
        stopped_at=stopped_at,
        drains=len(drains),
        arrivals=arrivals if placed else None,
        widths=_widths(traits),
        remarks=tuple(dict.fromkeys(remarks)),
    )


def _widths(traits: Traits) -> frozenset[int]:
    of_stages = (stage.width for stage in traits.stages or () if not stage.divides)
    of_queues = (hazard.threads for hazard in traits.hazards)
    return frozenset(filter(None, (*of_stages, *of_queues)))


def _worst(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else max(count or 0 for count in known)


def _contents(drains: list[PipelineReading]) -> int:
    return len({tuple(map(tuple, drain.columns)) for drain in drains})


def _changed(evidence: Drained, sources: list[_Sequence]) -> int | None:
    """How many samples had another value in some drain than in the first."""
    drains, traits, frozen = evidence.drains, evidence.traits, evidence.frozen
    first, *later = (_samples(drain.columns) for drain in drains)
    if not later or len(evidence.references) != 1:
        return None
    if _contents(drains) == 1:
        return 0
    if traits.stateful and _has_one_order(traits):
        return max(sum(a != b for a, b in zip(first, other, strict=False)) for other in later)
    if not (frozen or traits.random) and all(_recognised(drain, sources[0]) for drain in drains):
        return 0
    # The order varies too, so only the totals of drains that held the same samples can tell.
    held = [Counter(_samples(drain.columns)) for drain in frozen.drains] if frozen else []
    same_samples = bool(held) and all(samples == held[0] for samples in held)
    if same_samples and all(drain.ended for drain in drains):
        return max((Counter(first) - Counter(other)).total() for other in later)
    return None


def _has_one_order(traits: Traits) -> bool:
    if traits.stages is None or traits.chooses_at_random:
        return False
    return all(s.kind == "shuffle" and s.seeded for s in traits.stages if s.reorders)


def _orders(
    drains: list[PipelineReading], sources: list[_Sequence], arrivals: Sequence[tuple]
) -> int | None:
    if (contents := _contents(drains)) == 1:
        return 1
    if len(sources) == 1 and all(_recognised(drain, sources[0]) for drain in drains):
        return contents
    # The values themselves vary, so only positions can tell one order from another.
    return len(set(arrivals)) if len(arrivals) == len(drains) else None


def _repeats(
    drains: list[PipelineReading], traits: Traits, lost: int | None, remarks: list[Remark]
) -> bool | None:
    """Drains that agree show repeatability only if nothing left the order to luck."""
    if len(drains) < 2:
        remarks.append(Remark("one_reading"))
        return None
    if any(remark.kind in ("given_seed", "missing_seed") for remark in remarks):
        return None
    delivered, agreed = sum(drains[0].batches), (len(drains),)
    doubts = [Remark("hazard", agreed, hazard=hazard) for hazard in traits.hazards]
    held = traits.least_held_back
    if held is not None and (not drains[0].ended or held < delivered + (lost or 0)):
        doubts.append(Remark("shuffle_queue", agreed))
    different = len(set(zip(*drains[0].columns, strict=True)))
    if (traits.shuffles or traits.random) and different < TOO_FEW_SAMPLES:
        doubts.append(Remark("few_samples", agreed))
    remarks += doubts[:1]
    return None if doubts else True


def _source(reference: Reference, traits: Traits) -> _Sequence:
    readings = reference.readings
    filled = [reading.columns for reading in readings if reading.columns]
    columns = [[value for part in parts for value in part] for parts in zip(*filled, strict=True)]
    sizes = [size for reading in readings for size in reading.batches]
    full = traits.batch_size or max(sizes, default=1)
    if len(readings) > 1:
        sizes = [full] * (sum(sizes) // full) + [sum(sizes) % full]
    slots: list[int] = []
    dropped, start = [], 0
    for size in filter(None, sizes):
        if traits.drops_remainder and size < full:
            dropped.append(size)
        else:
            slots += range(start, start + size)
        start += size
    ended = all(reading.ended for reading in readings)
    return _Sequence(columns, slots, dropped, ended, reference.complete, len(readings) == 1)


def _recognised(drain: PipelineReading, source: _Sequence) -> bool:
    if not source.columns:
        return not drain.columns
    pairs = zip(drain.columns, source.columns, strict=False)
    return all(set(arrived) <= set(offered) for arrived, offered in pairs)


def _samples(columns: list[list[int]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _judge(
    drain: PipelineReading, source: _Sequence, traits: Traits, in_place: bool, remarks: list[Remark]
) -> _DrainFacts:
    facts = _DrainFacts()
    count = sum(drain.batches)
    own = drain
    if in_place and traits.stateful and count <= len(source.slots):
        columns = [[column[slot] for slot in source.slots[:count]] for column in source.columns]
        drain = replace(drain, columns=columns)
    arrived = _samples(drain.columns)
    offered = _samples(source.columns)
    finished = drain.ended and source.ended
    in_order = len(arrived) <= len(source.slots) and all(
        sample == offered[slot] for sample, slot in zip(arrived, source.slots, strict=False)
    )
    # A random value may match another sample's by chance, unless the totals rule that out.
    by_chance = traits.random and not in_order
    if not _recognised(drain, source) or (
        by_chance and (not finished or Counter(arrived) - Counter(offered))
    ):
        remarks.append(Remark("unrecognised"))
        if finished and source.dropped and len(arrived) == len(source.slots):
            facts.lost = sum(source.dropped)
            facts.loss = _loss(facts.lost, source, traits)
        return facts
    if len(drain.columns) > 1 and set(arrived) <= set(offered):
        facts.paired = True if drain == own else None
    elif len(drain.columns) > 1:
        telling = _telling_column(drain, source)
        arrived, offered = drain.columns[telling], source.columns[telling]
        if traits.can_mismatch and _holds_every_pair(source, traits):
            facts.paired = False
            remarks.append(Remark("came_apart", (telling + 1,)))
        elif len(set(offered)) == len(offered) and len(set(arrived)) == len(arrived):
            remarks.append(Remark("depends_on_place", (telling + 1,)))
        else:
            remarks.append(Remark("unrecognised"))
            return facts
    if any(stage.divides for stage in traits.stages or ()):
        remarks.append(Remark("separate_fetches"))
        return facts

    surplus = (Counter(arrived) - Counter(offered)).total()
    missing = len(offered) - (len(arrived) - surplus)
    repeats = len(set(arrived)) < len(arrived)
    if traits.selects and not in_order and (surplus or not finished):
        remarks.append(Remark("selects"))
        return facts
    if source.ended and (source.complete or not surplus):
        facts.duplicated = surplus
    elif in_order or not repeats:
        facts.duplicated = 0
    else:
        remarks.append(Remark("duplicates_unknown"))
    if finished and source.complete:
        facts.lost, facts.loss = missing, _loss(missing, source, traits)
    elif finished:
        remarks.append(Remark("losses_unknown"))

    if not source.ordered:
        remarks.append(Remark("own_data"))
    elif len(set(offered)) == 1 < len(offered) and not in_place:
        remarks.append(Remark("all_equal"))
    elif facts.duplicated is None and (surplus or traits.producers > 1):
        remarks.append(Remark("duplicates_alike"))
    elif not arrived:
        facts.arrivals, facts.late = (), 0
    else:
        facts.arrivals, facts.displacement = source_positions(arrived, offered, source.slots)
        if in_order or (drain.ended and not facts.displacement):
            facts.late = 0
        elif not facts.duplicated:
            due = sorted(facts.arrivals) if drain.ended else source.slots
            facts.late = late_samples(facts.arrivals, due, drain.batches)
        if _ambiguous(offered, facts.displacement) and not in_place:
            remarks.append(Remark("lower_bound"))
    return facts


def _holds_every_pair(source: _Sequence, traits: Traits) -> bool:
    """Whether a pair that the sequential copy lacks is one that the source lacks too.

    Where the copy saw only some of the source, a tensor must tell its sample from all others.
    """
    if source.ended and source.complete and not traits.selects:
        return True
    rows = len(set(_samples(source.columns)))
    return any(len(set(column)) == rows for column in source.columns)


def _telling_column(drain: PipelineReading, source: _Sequence) -> int:
    """Of the tensors that have moved, the one with the most different values."""

    def rank(n: int) -> tuple[bool, int]:
        column = source.columns[n]
        in_slots = zip(drain.columns[n], source.slots, strict=False)
        return any(value != column[slot] for value, slot in in_slots), len(set(column))

    return max(range(len(source.columns)), key=rank)


def _ambiguous(offered: list[Hashable], displacement: int) -> bool:
    """Whether equal samples may have swapped unseen. Copies an epoch apart seldom do."""
    period = len(set(offered))
    if period == len(offered):
        return False
    epochs = period >= TOO_FEW_SAMPLES and offered[period:] == offered[:-period]
    return not epochs or displacement >= period


def _loss(lost: int, source: _Sequence, traits: Traits) -> Loss | None:
    if not lost:
        return None
    if lost != sum(source.dropped):
        return Loss()
    return Loss(tuple(source.dropped), traits.batch_size)
