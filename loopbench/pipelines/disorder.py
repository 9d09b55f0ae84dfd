"""Compares what a pipeline delivered with its source: order, losses, duplicates and pairs."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from loopbench.pipelines.placement import source_positions
from loopbench.protocol.evidence import Drained, Reading, Reference, Traits
from loopbench.thresholds import TOO_FEW_SAMPLES

LOWER_BOUND = "Some samples are equal, so the displacement is a lower bound."


@dataclass(frozen=True)
class PipelineResult:
    """One setting's drains. A count is that of the worst drain; None means unknown."""

    delivered: int
    max_displacement: int | None
    duplicated: int | None
    lost: int | None
    lost_reason: str | None
    distinct_orders: int | None
    repeatable: bool | None
    paired: bool | None
    samples_per_s: float | None
    stopped_at: int | None  # batches, if the pipeline had not ended
    drains: int
    arrivals: tuple[tuple[int, ...], ...] | None  # for each drain, each arrival's source position
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Every field but `arrivals`."""
        kept = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "arrivals"}
        return kept | {"notes": list(self.notes)}


@dataclass
class _DrainFacts:
    """What one drain shows."""

    arrivals: tuple[int, ...] | None = None
    displacement: int | None = None
    duplicated: int | None = None
    lost: int | None = None
    lost_reason: str | None = None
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


def summarise(evidence: Drained) -> PipelineResult:
    drains, traits = evidence.drains, evidence.traits
    notes = list(evidence.notes)
    sources = [_source(reference, traits) for reference in evidence.references]
    if sources:
        verdicts = [
            _judge(drain, sources[index % len(sources)], traits, notes)
            for index, drain in enumerate(drains)
        ]
    else:
        verdicts = [_DrainFacts() for _ in drains]
        notes.append(f"Source positions are unknown: {evidence.unknown}.")
    counts = [sum(drain.batches) for drain in drains]
    if min(counts) < max(counts):
        notes.append(f"The drains delivered between {min(counts)} and {max(counts)} samples.")
    stopped_at = max((len(d.batches) for d in drains if not d.ended), default=None)
    if stopped_at is not None:
        notes.append(
            f"Stopped after {stopped_at} batches, before the pipeline ended. "
            "Samples still on their way are not lost, so losses are unknown."
        )
    arrivals = tuple(v.arrivals for v in verdicts if v.arrivals is not None)
    placed = len(arrivals) == len(drains)
    contents = len({tuple(map(tuple, drain.columns)) for drain in drains})
    pairings = {verdict.paired for verdict in verdicts}
    lost = _worst(verdict.lost for verdict in verdicts)
    rates = [n / d.seconds for n, d in zip(counts, drains, strict=True) if n and d.seconds]
    repeatable = False if contents > 1 else _repeats(drains, traits, lost, notes)
    return PipelineResult(
        delivered=min(counts),
        max_displacement=_worst(verdict.displacement for verdict in verdicts),
        duplicated=_worst(verdict.duplicated for verdict in verdicts),
        lost=lost,
        lost_reason=next(v.lost_reason for v in verdicts if v.lost == lost) if lost else None,
        distinct_orders=_orders(drains, sources, arrivals, contents),
        repeatable=repeatable,
        paired=False if False in pairings else None if None in pairings else True,
        samples_per_s=statistics.median(rates) if rates else None,
        stopped_at=stopped_at,
        drains=len(drains),
        arrivals=arrivals if placed else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _worst(counts: Iterable[int | None]) -> int | None:
    known = list(counts)
    return None if None in known else max(count or 0 for count in known)


def _orders(
    drains: list[Reading], sources: list[_Sequence], arrivals: Sequence[tuple], contents: int
) -> int | None:
    if contents == 1:
        return 1
    if len(sources) == 1 and all(_recognised(drain, sources[0]) for drain in drains):
        return contents
    # The values themselves vary, so only positions can tell one order from another.
    return len(set(arrivals)) if len(arrivals) == len(drains) else None


def _repeats(
    drains: list[Reading], traits: Traits, lost: int | None, notes: list[str]
) -> bool | None:
    """Drains that agree show repeatability only if nothing left the order to luck."""
    if len(drains) < 2:
        notes.append("One drain cannot show whether the order repeats.")
        return None
    delivered = sum(drains[0].batches)
    doubts = list(traits.races)
    held = traits.least_held_back
    if held is not None and (not drains[0].ended or held < delivered + (lost or 0)):
        doubts.append("a shuffle queue draws from whatever has reached it by then")
    different = len(set(zip(*drains[0].columns, strict=True)))
    if (traits.shuffles or traits.random) and different < TOO_FEW_SAMPLES:
        doubts.append("so few different samples could agree by chance")
    if doubts:
        notes.append(f"All {len(drains)} drains agreed, but another may not: {doubts[0]}.")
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


def _recognised(drain: Reading, source: _Sequence) -> bool:
    if not source.columns:
        return not drain.columns
    pairs = zip(drain.columns, source.columns, strict=False)
    return all(set(arrived) <= set(offered) for arrived, offered in pairs)


def _samples(columns: list[list[int]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _judge(drain: Reading, source: _Sequence, traits: Traits, notes: list[str]) -> _DrainFacts:
    verdict = _DrainFacts()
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
        notes.append(
            "Source positions are unknown: the samples differ from those of a sequential drain. "
            "They may be random, depend on their batch, or come from further on in the source."
        )
        if finished and source.dropped and len(arrived) == len(source.slots):
            verdict.lost = sum(source.dropped)
            verdict.lost_reason = _lost_reason(verdict.lost, source, traits)
        return verdict
    if len(drain.columns) > 1:
        verdict.paired = set(arrived) <= set(offered)
    if verdict.paired is False:
        telling = max(range(len(source.columns)), key=lambda i: len(set(source.columns[i])))
        arrived, offered = drain.columns[telling], source.columns[telling]
        notes.append(f"The tensors came apart, so positions are those of tensor {telling + 1}.")

    surplus = (Counter(arrived) - Counter(offered)).total()
    missing = len(offered) - (len(arrived) - surplus)
    repeats = len(set(arrived)) < len(arrived)
    if traits.selects and not in_order and (surplus or not finished):
        notes.append(
            "Source positions are unknown: the pipeline takes or skips samples by position, "
            "so another order selects other samples."
        )
        return verdict
    if source.ended and (source.complete or not surplus):
        verdict.duplicated = surplus
    elif in_order or not repeats:
        verdict.duplicated = 0
    else:
        notes.append("Duplicates are unknown: a repeat may belong to a later epoch.")
    if finished and source.complete:
        verdict.lost, verdict.lost_reason = missing, _lost_reason(missing, source, traits)
    elif finished:
        notes.append("Losses are unknown: the last batch is dropped unless full, and later ops "
                     "accept only full ones, so it could not be seen.")  # fmt: skip

    if not source.ordered:
        notes.append("Source positions are unknown: each thread reads data of its own.")
    elif len(set(offered)) == 1 < len(offered):
        notes.append("Source positions are unknown: all samples are equal.")
    elif verdict.duplicated is None and (surplus or traits.producers > 1):
        notes.append("Source positions are unknown, since duplicates cannot be told apart.")
    elif not arrived:
        verdict.arrivals = ()
    else:
        verdict.arrivals, verdict.displacement = source_positions(arrived, offered, source.slots)
        if _ambiguous(offered, verdict.displacement):
            notes.append(LOWER_BOUND)
    return verdict


def _ambiguous(offered: list[Hashable], displacement: int) -> bool:
    """Whether equal samples may have swapped unseen. Copies an epoch apart seldom do."""
    period = len(set(offered))
    if period == len(offered):
        return False
    epochs = period >= TOO_FEW_SAMPLES and offered[period:] == offered[:-period]
    return not epochs or displacement >= period


def _lost_reason(lost: int, source: _Sequence, traits: Traits) -> str | None:
    if not lost:
        return None
    if lost != sum(source.dropped):
        return "in the source but never delivered"
    size = f" of {traits.batch_size}" if traits.batch_size else ""
    if len(source.dropped) == 1:
        return f"dropped last batch: {lost} did not fill a batch{size}"
    return f"dropped last batch of {len(source.dropped)} passes: none filled a batch{size}"
