"""Says what a pipeline's settings delivered. `advice` has the words for each cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from loopbench.protocol.pipeline import Hazard
from loopbench.wording import count_range, counted, differing, label, listed, shown

if TYPE_CHECKING:
    from loopbench.pipelines.result import Cause, Loss, PipelineResult, Remark

DrainedSetting = tuple[dict, "PipelineResult"]  # its params, and what it delivered
_MOST_NAMED = 3
_SHUFFLES = ("shuffle", "unseeded_shuffle", "shuffle_queue", "shuffle_before_zip")

# In these texts, {0} and {1} are a remark's numbers.
_WHY_UNPLACED = {
    "irregular": "two sequential copies gave different samples.",
    "no_time": "there was no time to read a sequential copy; raise --timeout.",
    "shared_producer": "several queues take turns at one producer, so each gets only some of its "
    "samples.",
    "copy_failed": "its sequential copy failed with {error}.",
    "unrecognised": "the samples differ from those of a sequential copy. They may be random, "
    "depend on their batch, or come from further on in the source.",
    "separate_fetches": "each fetch takes a sample of its own.",
    "selects": "the pipeline takes or skips samples by position, so another order selects other "
    "samples.",
    "own_data": "each thread reads data of its own.",
    "all_equal": "all samples are equal.",
}
_AGREED = "All {0} readings agreed, but another may not: "
_REMARKS = {kind: f"Source positions are unknown: {why}" for kind, why in _WHY_UNPLACED.items()} | {
    "duplicates_alike": "Source positions are unknown, since duplicates cannot be told apart.",
    "unbatched": "No batch of samples was found, so each element counts as one.",
    "other_batch_size": "The first batch has {0} rows where the batch size is {1}; each row counts "
    "as a sample.",
    "tensors_left_out": "Left out {0} of {1} tensors: no row a sample.",
    "digests_timed": "The rate includes the time taken to digest large batches.",
    "new_data": "The program makes different data each time it is called, before the pipeline sees "
    "it.",
    "stages_untried": "There was no time to try every stage. Raise --timeout, or lower "
    "--max-batches.",
    "delayed": "The race showed in a copy whose loop was held up now and then, as by other work.",
    "frozen": "Samples were followed in a copy whose random ops always give the same numbers.",
    "lower_bound": "Some samples are equal, so the furthest move is a lower bound.",
    "came_apart": "The tensors came apart, so positions are those of tensor {0}.",
    "depends_on_place": "Some tensors may depend on where a sample arrives, so positions are those "
    "of tensor {0}.",
    "uneven": "The readings delivered between {0} and {1} samples.",
    "stopped": "Stopped after {0} batches, before the pipeline ended. A sample that had not come "
    "by then may only be late, so losses are unknown.",
    "duplicates_unknown": "Duplicates are unknown: a repeat may belong to a later epoch.",
    "losses_unknown": "Losses are unknown: the last batch is dropped unless full, and later ops "
    "accept only full ones, so it could not be seen.",
    "one_reading": "One reading cannot show whether the order repeats.",
    "hazard": _AGREED + "{hazard}.",
    "shuffle_queue": _AGREED + "a shuffle queue draws from whatever has reached it by then.",
    "given_seed": _AGREED + "they follow the seed that loopbench gave to Python's and NumPy's "
    "generators. Call random.seed and np.random.seed in your function.",
    "missing_seed": _AGREED + "all are of one run of the script, which draws from Python or NumPy "
    "without a seed. Call random.seed and np.random.seed, and seed any generator that it makes.",
    "few_samples": _AGREED + "so few different samples could agree by chance.",
}
_NEXT_PASS = {
    "reordered": "has another order",
    "different": "gives other samples or values",
}
_HAZARDS = {
    "threads": "{threads} threads fill one queue",
    "shared_producer": "the threads of several queues read one producer",
    "overtakes": "a parallel {stage} is not deterministic",
    "shares": "the calls of a parallel {stage} share a random generator or a variable",
    "loop": "the iterations of a loop share a random generator or a variable",
    "unread_graph": "its graph could not be read",
}


def remark(said: Remark) -> str:
    hazard = _hazard(said.hazard) if said.hazard else None
    return _REMARKS[said.kind].format(*said.numbers, error=said.error, hazard=hazard)


def _hazard(hazard: Hazard) -> str:
    stage = hazard.stage or "tf.data step"
    return _HAZARDS[hazard.kind].format(threads=hazard.threads, stage=stage)


def loss(lost: Loss) -> str:
    if not lost.dropped:
        return "in the source but never delivered"
    size = f" of {lost.batch_size}" if lost.batch_size else ""
    if len(lost.dropped) == 1:
        return f"dropped last batch: {lost.dropped[0]} did not fill a batch{size}"
    return f"dropped last batch of {len(lost.dropped)} passes: none filled a batch{size}"


def pipeline_sentences(settings: Sequence[DrainedSetting]) -> list[str]:
    causes = _causes(settings, lambda result: result.causes, with_evidence=True)
    return symptom_sentences(settings) + [f"{cause} {fix}" for cause, fix in causes]


def symptom_sentences(settings: Sequence[DrainedSetting]) -> list[str]:
    """Faults first, then order, losses, repeatability and what could not be told."""
    if not settings:
        return []
    sentences = _faults(settings) + _order(settings)
    sentences += [
        _effect(settings, name, group)
        for name in varying(settings)
        if (group := _clearest_sweep(settings, name))
    ]
    return sentences + _losses(settings) + _repeatability(settings) + _soundness(settings)


def pipeline_headlines(settings: Sequence[DrainedSetting]) -> list[str]:
    """What is wrong, then its cause and its fix, then the rest."""
    if not settings:
        return []
    concurrent = (name for name in varying(settings) if _sets_width(settings, name))
    swept = {name: group for name in concurrent if (group := _clearest_sweep(settings, name))}
    order = [_effect(settings, name, group) for name, group in swept.items()] or _order(settings)
    faults = _faults(settings)
    found = faults + order + _losses(settings)
    # The cause that follows the first headline must be that of the setting which it names.
    named = [] if faults else [result for group in swept.values() for _, result in group]
    leading = [cause for result in named for cause in result.causes if cause.symptom == "reordered"]
    pairs = _causes(settings, lambda result: result.causes[:1], False, leading[:1])
    causes = [text for pair in pairs for text in pair]
    if causes and len(settings) == 1:
        found = [" ".join(found)]
    return [found[0], *causes, *found[1:], *_soundness(settings), *_repeatability(settings)]


def _sets_width(settings: Sequence[DrainedSetting], name: str) -> bool:
    """Whether the param is a number of threads or parallel calls, as the pipelines' graphs show."""
    parallel = [(params.get(name), result.widths) for params, result in settings if result.widths]
    return bool(parallel) and all(
        type(value) is int and value in widths for value, widths in parallel
    )


def _causes(
    settings: Sequence[DrainedSetting],
    chosen: Callable[[PipelineResult], Sequence[Cause]],
    with_evidence: bool,
    leading: Sequence[Cause] = (),
) -> list[tuple[str, str]]:
    """Each cause once, with the settings that have it, and its fix. What was confirmed in one
    setting is not claimed of another."""

    def said(cause: Cause) -> tuple[str, str]:
        lead = "Cause" if cause.confirmed else "Likely cause"
        evidence = f" {cause.evidence}" if with_evidence or not cause.confirmed else ""
        return lead if cause.seen else "Possible cause", cause.why + evidence

    every = (cause for _, result in settings for cause in chosen(result))
    ranked = sorted(every, key=lambda cause: (not cause.seen, not cause.race))
    pairs = []
    for words, cause in {said(cause): cause for cause in (*leading, *ranked)}.items():

        def has(result: PipelineResult, words: tuple[str, str] = words) -> bool:
            return words in map(said, result.causes)

        lead, why = words
        pairs.append((f"{lead}{_where(settings, has)}: {why}", f"Fix: {cause.fix}"))
    return pairs


def varying(settings: Sequence[DrainedSetting]) -> list[str]:
    return differing(params for params, _ in settings)


def sweeps(settings: Sequence[DrainedSetting], name: str) -> list[list[DrainedSetting]]:
    """The groups of settings, of known displacement, that differ in this param alone."""
    others = [other for other in varying(settings) if other != name]
    groups: dict[tuple[str, ...], list[DrainedSetting]] = defaultdict(list)
    for params, result in settings:
        if result.max_displacement is not None:
            groups[tuple(shown(params, other) for other in others)].append((params, result))
    return [group for group in groups.values() if name in varying(group)]


def _where(settings: Sequence[DrainedSetting], holds: Callable[[PipelineResult], object]) -> str:
    """A phrase, led by a space, for just the settings of which something holds."""
    chosen = [params for params, result in settings if holds(result)]
    rest = [params for params, result in settings if not holds(result)]
    if not rest:
        return " in every setting" if len(settings) > 1 else ""
    names = varying(settings)
    for size in range(1, _MOST_NAMED + 1):
        for some in combinations(names, size):
            values = {name: dict.fromkeys(shown(p, name) for p in chosen) for name in some}
            brief = sum(map(len, values.values())) <= size + 1
            if brief and not any(all(shown(p, n) in values[n] for n in some) for p in rest):
                return " with " + ", ".join(f"{n}={' or '.join(values[n])}" for n in some)
    return f" in {len(chosen)} of {len(settings)} settings"


def _faults(settings: Sequence[DrainedSetting]) -> list[str]:
    sentences = []
    if leaky := [result for _, result in settings if result.leaked]:
        about = "an estimated " if any(result.leaked_is_estimate for result in leaky) else ""
        sentences.append(
            f"Held-out samples are also trained on{_where(settings, lambda r: r.leaked)}: "
            f"{about}{count_range(r.leaked for r in leaky)} of the "
            f"{count_range(r.held_out for r in leaky)} in the smaller part of a split arrived in "
            "the other part too."
        )
    if any(result.paired is False for _, result in settings):
        sentences.append(
            f"Data and labels came apart{_where(settings, lambda r: r.paired is False)}: parts "
            "of different samples arrived together."
        )
    if extra := [result.duplicated for _, result in settings if result.duplicated]:
        sentences.append(
            f"Samples were duplicated{_where(settings, lambda r: r.duplicated)}: "
            f"{count_range(extra)} more than the source holds."
        )
    if changed := [result.changed for _, result in settings if result.changed]:
        sentences.append(
            f"The values vary from run to run{_where(settings, lambda r: r.changed)}: "
            f"{count_range(changed)} of "
            f"{count_range(r.delivered for _, r in settings if r.changed)} samples changed."
        )
    return sentences


def _order(settings: Sequence[DrainedSetting]) -> list[str]:
    moves = [result.max_displacement for _, result in settings]
    sentences = []
    if 0 in moves:
        where = _where(settings, lambda r: r.max_displacement == 0)
        sentences.append(f"Samples arrived in source order{where}.")
    if any(moves):
        where = _where(settings, lambda r: r.max_displacement)
        furthest = max(move or 0 for move in moves)
        places = "1 place" if furthest == 1 else f"up to {furthest:,} places"
        sentences.append(f"Samples were out of order{where}, by {places}.")
    # To say of a shuffle that it makes samples late would add nothing.
    unshuffled = (r for _, r in settings if not any(cause.name in _SHUFFLES for cause in r.causes))
    if any(result.late for result in unshuffled):
        late = max(result.late or 0 for _, result in settings)
        count = ("As many as " if len(settings) > 1 else "") + counted(late, "sample")
        sentences.append(f"{count} came late, by a batch or more.")
    remarks = [said for _, result in settings for said in result.remarks]
    if any(said.kind == "lower_bound" for said in remarks):
        sentences.append(_REMARKS["lower_bound"])
    if None in moves:
        where = _where(settings, lambda r: r.max_displacement is None)
        reason = _why_unplaced(remarks)
        sentences.append(f"The order is unknown{where}" + (f": {reason}" if reason else "."))
    return [" ".join(sentences)]


def _why_unplaced(remarks: Sequence[Remark]) -> str | None:
    """The reason why source positions are unknown, if all settings have the same."""
    reasons = {
        _WHY_UNPLACED.get(said.kind, "").format(error=said.error)
        for said in remarks
        if said.kind in _WHY_UNPLACED or said.kind == "duplicates_alike"
    }
    return reasons.pop() if len(reasons) == 1 else None


def _moves(group: Sequence[DrainedSetting]) -> list[int]:
    return [result.max_displacement or 0 for _, result in group]


def _clearest_sweep(settings: Sequence[DrainedSetting], name: str) -> list[DrainedSetting]:
    """Of one param: a sweep that starts in source order, else the widest. Empty if none differs."""
    groups = [group for group in sweeps(settings, name) if len(set(_moves(group))) > 1]
    return max(groups, key=lambda g: (0 in _moves(g), max(_moves(g)) - min(_moves(g))), default=[])


def _effect(settings: Sequence[DrainedSetting], name: str, group: list[DrainedSetting]) -> str:
    if all(isinstance(params.get(name), int | float) for params, _ in group):
        group = sorted(group, key=lambda setting: setting[0][name])
    if len(group) > 5:
        group = [group[index * (len(group) - 1) // 4] for index in range(5)]
    steps = listed(
        (f"moved up to {counted(move, 'place')}" if move else "kept their order")
        + f" with {name}={shown(params, name)}"
        for (params, _), move in zip(group, _moves(group), strict=True)
    )
    held = label(group[0][0], (other for other in varying(settings) if other != name))
    return f"Samples {steps}" + (f" ({held})." if held else ".")


def _losses(settings: Sequence[DrainedSetting]) -> list[str]:
    sentences = []
    for dropped in (False, True):

        def holds(result: PipelineResult, dropped: bool = dropped) -> bool:
            return result.loss is not None and bool(result.loss.dropped) == dropped

        if lost := [result.lost for _, result in settings if holds(result)]:
            count = "1 sample was" if set(lost) == {1} else f"{count_range(lost)} samples were"
            cause = "a dropped last batch." if dropped else "in the source, but never delivered."
            sentences.append(f"{count} lost{_where(settings, holds)}: {cause}")
    if stops := [result.stopped_at for _, result in settings if result.stopped_at is not None]:
        sentences.append(
            f"The pipeline had not ended{_where(settings, lambda r: r.stopped_at is not None)} "
            f"and was stopped after {count_range(stops)} batches, so losses are unknown."
        )
    if any(result.delivered == 0 for _, result in settings):
        sentences.append(f"Nothing was delivered{_where(settings, lambda r: r.delivered == 0)}.")
    return sentences


def _repeatability(settings: Sequence[DrainedSetting]) -> list[str]:
    readings = count_range(result.drains for _, result in settings)
    phrases = {
        True: f"All {readings} readings gave the same batches",
        False: "The batches changed from one reading to the next",
        None: "Whether the order repeats is not shown",
    }
    sentences = []
    for answer, phrase in phrases.items():

        def holds(result: PipelineResult, answer: bool | None = answer) -> bool:
            return result.repeatable is answer

        if any(holds(result) for _, result in settings):
            sentences.append(f"{phrase}{_where(settings, holds)}.")
    for kind, phrase in _NEXT_PASS.items():

        def differs(result: PipelineResult, kind: str = kind) -> bool:
            return result.next_pass == kind

        if any(differs(result) for _, result in settings):
            sentences.append(f"A second pass over one dataset {phrase}{_where(settings, differs)}.")
    if any(said.kind == "delayed" for _, result in settings for said in result.remarks):
        sentences.append(_REMARKS["delayed"])
    return [" ".join(sentences)]


def _soundness(settings: Sequence[DrainedSetting]) -> list[str]:
    results = [result for _, result in settings]
    clauses = []
    if all(result.duplicated == 0 for result in results):
        none_lost = all(result.lost == 0 for result in results)
        clauses.append("No sample was duplicated" + (" or lost." if none_lost else "."))
    if all(result.paired for result in results):
        clauses.append("Data and labels stayed paired.")
    return [" ".join(clauses)] if clauses else []
