"""The faults of a program that takes two passes over a dataset to have the same order."""

from collections.abc import Iterator

from loopbench.pipelines.advice import cause_of_leak, cause_of_predict
from loopbench.pipelines.result import Cause
from loopbench.protocol.evidence import Drained


def causes_between_passes(evidence: Drained) -> Iterator[Cause]:
    for overlap in evidence.overlaps:
        if overlap.leaked != 0:
            yield from (cause_of_leak(overlap, mover) for mover in overlap.movers)
    if not (prediction := evidence.prediction) or evidence.next_pass == "same":
        return
    traits, seen = evidence.traits, evidence.next_pass is not None
    shuffles = [stage.source for stage in traits.stages or () if stage.reshuffles]
    if traits.python and evidence.next_pass == "reordered" and traits.keeps_order:
        shuffles.append(traits.python.source)
    yield from (cause_of_predict(prediction, shuffle, seen) for shuffle in shuffles)
