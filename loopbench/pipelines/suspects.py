"""Which symptoms a pipeline has, which stages could cause each, and what their copies showed.

A race can miss a few readings, so a cure counts by itself only if there is no other suspect.
Otherwise the symptom must also show in a copy with every other stage made sequential.
"""

from dataclasses import replace

from loopbench.pipelines.disorder import summarise
from loopbench.pipelines.result import PipelineResult, Symptom
from loopbench.protocol.evidence import Drained
from loopbench.protocol.pipeline import Frozen, Stage, Traits, Trial

Symptoms = dict[Symptom, bool | None]  # None where the drains cannot tell


def symptoms_of(evidence: Drained, result: PipelineResult | None = None) -> Symptoms:
    result = result or summarise(evidence)
    counts: dict[Symptom, int | None] = {
        "mismatched": None if result.paired is None else not result.paired,
        "duplicated": result.duplicated,
        "changed": result.changed,
        "reordered": result.max_displacement,
        "lost": result.lost,
        # Data that is made anew for each drain differs whatever the stages do.
        "differs": result.repeatable is False if len(evidence.references) == 1 else None,
    }
    return {symptom: None if count is None else bool(count) for symptom, count in counts.items()}


def in_trial(evidence: Drained, trial: Trial) -> Symptoms:
    """The symptoms of a changed copy. Only its samples count: the graph made the stage a suspect,
    so it cannot also confirm that."""
    stages = enumerate(evidence.traits.stages or ())
    sequential = made_sequential(evidence.traits, trial)
    left = [stage for n, stage in stages if n not in sequential]
    drops = any(stage.kind == "last_batch" for stage in left)
    copy = evidence.model_copy(
        update={
            "traits": replace(evidence.traits, stages=left, drops_remainder=drops),
            "drains": trial.drains,
            "references": evidence.references[-1:],
            "frozen": evidence.frozen and Frozen(trial.frozen, evidence.frozen.reference),
        }
    )
    found = symptoms_of(copy, summarise(copy, by_graph=False))
    if evidence.frozen:  # only there can it be seen whether the parts stay together
        followed = {
            "drains": trial.frozen,
            "references": [evidence.frozen.reference],
            "frozen": None,
        }
        steady = copy.model_copy(update=followed | {"traits": replace(copy.traits, random=False)})
        found["mismatched"] = symptoms_of(steady, summarise(steady, by_graph=False))["mismatched"]
    return found


def made_sequential(traits: Traits, trial: Trial) -> frozenset[int]:
    """The stages that the trial changes. A short last batch is kept only in that stage's own
    trial, as later ops may refuse it."""
    if not trial.alone:
        return frozenset([trial.stage])
    stages = enumerate(traits.stages or ())
    return frozenset(n for n, stage in stages if n != trial.stage and stage.kind != "last_batch")


def could_cause(stage: Stage, symptom: Symptom) -> bool:
    if symptom == "mismatched":
        return stage.can_mismatch
    if symptom == "reordered":
        return stage.reorders
    if symptom == "duplicated":
        return stage.kind == "threads"
    if symptom == "lost":
        return stage.kind == "last_batch"
    if symptom == "changed":
        return bool(stage.shares) or stage.kind == "random"
    return is_racing(stage) or not stage.seeded


def suspects(evidence: Drained, symptom: Symptom) -> list[int]:
    """The places of the stages among the traits."""
    stages = enumerate(evidence.traits.stages or ())
    return [n for n, stage in stages if could_cause(stage, symptom)]


def is_racing(stage: Stage) -> bool:
    """Whether what it delivers can depend on which thread is first."""
    return stage.overtakes or bool(stage.shares) or stage.kind == "shuffle_queue"


def expected_of(stage: Stage) -> list[Symptom]:
    """The races that the graph says the stage has, whether or not they show."""
    found: dict[Symptom, object] = {
        "mismatched": stage.overtakes and stage.can_mismatch,
        # Most Python callbacks keep no state, so they are suspected only once values vary.
        "changed": stage.shares and stage.shares.kind != "python",
        "reordered": stage.overtakes and stage.kind != "shared_producer",
    }
    return [symptom for symptom, holds in found.items() if holds]
