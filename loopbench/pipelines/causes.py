"""Names the stage behind each of a pipeline's symptoms, from the drains of its changed copies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from loopbench.pipelines.advice import Support, cause_beyond_stages, cause_in_python, cause_of
from loopbench.pipelines.disorder import summarise
from loopbench.pipelines.passes import causes_between_passes
from loopbench.pipelines.result import Cause, CauseName, PipelineResult, Symptom
from loopbench.pipelines.suspects import (
    Symptoms,
    expected_of,
    in_trial,
    suspects,
    symptoms_of,
)
from loopbench.protocol.evidence import Drained

_Trials = dict[tuple[int, bool], Symptoms]  # by stage, and by whether it was left alone
# Besides races, these can make drains differ. So can an unseeded shuffle or a racing fetch that
# is named for the graver fault of parting samples, which is why the last two are here.
_VARYING: tuple[CauseName, ...] = (
    *("python_random", "unseeded_random", "unseeded_shuffle", "snapshot"),
    *("shuffle_before_zip", "separate_fetches"),
)
_MEANT: tuple[CauseName, ...] = ("shuffle",)


def diagnose(evidence: Drained) -> PipelineResult:
    result = summarise(evidence)
    if evidence.traits.stages is None:  # its graph was not read, as in a run of format 1
        return result
    symptoms = symptoms_of(evidence, result)
    causes = list(causes_between_passes(evidence))
    blamed = {cause.source for cause in causes}  # such a shuffle does not work as it is meant to
    causes += (
        c for c in _causes(evidence, symptoms) if c.name not in _MEANT or c.source not in blamed
    )
    varies = evidence.irregular or symptoms["changed"] or symptoms["differs"]
    if varies and not any(cause.race or cause.name in _VARYING for cause in causes):
        causes.append(cause_beyond_stages(evidence.traits))
    read = [overlap for overlap in evidence.overlaps if overlap.leaked is not None]
    worst = max(read, key=lambda overlap: overlap.leaked or 0, default=None)
    is_known = (worst and worst.leaked) or not any(o.is_sifted for o in evidence.overlaps)
    return replace(
        result,
        causes=tuple(dict.fromkeys(sorted(causes, key=_rank))),
        next_pass=evidence.next_pass,
        held_out=worst.samples if worst else None,
        leaked=worst.leaked if worst and is_known else None,
        leaked_is_estimate=bool(worst and worst.is_estimate),
    )


def _rank(cause: Cause) -> tuple[bool, bool, bool, int]:
    """A race that did not show still matters more than a shuffle that was asked for."""
    names = get_args(CauseName)
    return (
        cause.name in _MEANT,
        not cause.seen,
        cause.symptom != "mismatched",
        names.index(cause.name),
    )


def _causes(evidence: Drained, seen: Symptoms) -> Iterator[Cause]:
    stages = evidence.traits.stages or []
    trials = {(trial.stage, trial.alone): in_trial(evidence, trial) for trial in evidence.trials}
    drains = len(evidence.drains) + evidence.further
    named: dict[int, set[Symptom]] = {n: set() for n in range(len(stages))}

    def blame(n: int, symptom: Symptom, support: Support) -> Iterator[Cause]:
        # Once a stage has parted or doubled the samples, their order is beside the point.
        if not named[n] & {symptom, "mismatched", "duplicated"}:
            named[n].add(symptom)
            varies = trials.get((n, True), seen)["differs"]
            yield cause_of(stages[n], symptom, support, drains, bool(varies))

    if evidence.irregular and evidence.traits.python:
        yield cause_in_python(evidence.traits.python)
    for symptom in (symptom for symptom in get_args(Symptom) if seen[symptom]):
        for n, support in _guilty(suspects(evidence, symptom), symptom, trials):
            explained = named[n] or (support in ("suspect", "graph") and any(named.values()))
            if symptom != "differs" or not explained:
                yield from blame(n, symptom, support)
    for n, stage in enumerate(stages):
        for symptom in expected_of(stage):
            if "differs" not in named[n]:
                yield from blame(n, symptom, "unseen" if seen[symptom] is False else "graph")
        if stage.can_mismatch and seen["mismatched"] is None:
            yield from blame(n, "mismatched", "graph")
        harmless = (n, True) in trials and trials[n, True]["differs"] is False
        if not (stage.seeded or named[n] or harmless):
            yield from blame(n, "changed" if stage.kind == "random" else "reordered", "graph")


def _guilty(stages: list[int], symptom: Symptom, trials: _Trials) -> list[tuple[int, Support]]:
    """A race can miss a few drains, so a cure counts by itself only if no other stage could be
    the cause. Otherwise the symptom must also show with the stage left alone."""

    def shown(n: int, alone: bool) -> bool | None:
        return trials[n, alone][symptom] if (n, alone) in trials else None

    cured = [n for n in stages if shown(n, False) is False]
    enough = [n for n in stages if shown(n, True)]
    if sure := [n for n in cured if n in enough or len(stages) == 1]:
        return [(n, "cured") for n in sure]
    if enough:
        return [(n, "alone") for n in enough]
    support: Support = "suspect" if len(stages) == 1 else "graph"
    return [(n, support) for n in cured or (n for n in stages if shown(n, False) is None)]
