"""The sentences of an explanation that speak of the whole program."""

import math
from collections.abc import Iterator, Mapping, Sequence

from loopbench.findings.sentences.on_loops import speed_sentence
from loopbench.races.verdicts import Check
from loopbench.speed.causes.profile import Lines
from loopbench.speed.explanation import Diagnosis, Recommendation, Speedups
from loopbench.speed.predict.prediction import Cap, Model
from loopbench.speed.tuning.measurements import BASELINE, Own, Series
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import DISAGREEMENT, MOSTLY
from loopbench.wording import counted, listed, times

CAPS: dict[Cap, str] = {
    "window": "the window: more iterations could be in flight",
    "thread pool": "the thread pool: iterations wait for a thread",
    "cores": "the cores: they are all busy",
    "trip count": "the trip count: a call cannot be quicker than its slowest iteration",
    "overhead": "the cost of dispatching ops and of entering Python",
    "other work": "work outside the loop",
}
UNREACHED = "The loop's parallel_iterations could not be changed."


def lead(diagnosis: Diagnosis, predicted: Speedups, sweep: Series) -> str:
    if diagnosis.cause in ("xla", "eager", "no_loop"):
        return "parallel_iterations has no effect here."
    threads = counted(sweep.threads, "thread")
    if len(sweep.windows) < 2:
        widest = max(predicted, key=int, default=BASELINE)
        if widest == BASELINE:
            return "No setting above 1 was measured."
        return f"Not measured. Predicted: {times(predicted[widest])} at {widest} with {threads}."
    said = speed_sentence(sweep.gains, 1, sweep.timings.duration(BASELINE).value)
    return f"{said} Timed with {threads}."


def race(check: Check | None, differing: Sequence[int]) -> str | None:
    if check and check.verdict == "varies":
        found = (place for race in check.races for place in race.places)
        places = dict.fromkeys(map(str, sorted(found, key=lambda place: (place.file, place.line))))
        at = f" The race is at {listed(places)}." if places else ""
        return f"{check.reason}{at} A faster setting can give a different result."
    if differing:
        return f"The result at {listed(differing)} differs from the result at 1."
    return None


def without_the_race(fastest: Recommendation) -> str:
    return (
        f"Once the race is gone, or if it does not matter, {fastest.parallel_iterations} with "
        f"{counted(fastest.threads, 'thread')} is {times(fastest.over_written or 1)} faster than "
        "now."
    )


def as_written(model: Model, own: Own, measured: float | None) -> str:
    """What a parallel program gains over 1, with its own setting and its own pool."""
    gain = times(measured) if measured else f"a predicted {times(model.speedup({}, own.threads))}"
    cap = model.cap({}, own.threads, model.swept)
    whose = "the default" if own.threads == model.cores else "its own"
    pool = f"{whose} pool of {counted(own.threads, 'thread')}"
    return (
        f"As written ({listed(sorted(own.windows))}, with {pool}) it gains {gain} over 1, capped "
        f"by {CAPS[cap]}."
    )


def outside_loops(model: Model) -> Iterator[str]:
    steps, costs = model.unrolled.steps, model.costs
    outside = [(steps[n].node, costs.seconds[n]) for n in costs.uses if steps[n].loop is None]
    share = sum(time for _, time in outside) / sum(costs.seconds)
    if model.swept and share > MOSTLY:
        place = Lines(outside, None).first
        most = f", most of it at {place}" if place else ""
        yield f"{share:.0%} of a call's time is outside any loop{most}. No setting changes that."


def disagreement(
    predicted: Speedups, measured: Mapping[str, Estimate], diagnosis: Diagnosis, busy: bool
) -> Iterator[str]:
    known = (p for p in measured if p in predicted and not measured[p].is_vague)
    gaps = {p: abs(math.log(predicted[p] / measured[p].value)) for p in known}
    if not gaps or max(gaps.values()) <= math.log(DISAGREEMENT):
        return
    worst = max(gaps, key=gaps.__getitem__)
    gain = measured[worst]
    if busy:
        which = "The prediction is for a quiet machine, and this one was busy."
    elif not gain.low or not gain.high or gain.low <= predicted[worst] <= gain.high:
        which = "The measurement is too noisy to say which is right; a larger --budget would."
    elif diagnosis.cause == "python_lock":
        which = "Trust the measurement: the model leaves out the cost of handing over the lock."
    else:
        which = "Trust the measurement: the model knows nothing of caches or memory bandwidth."
    yield (
        f"Prediction and measurement disagree at {worst}: {times(predicted[worst])} against "
        f"{times(gain.value)}. {which}"
    )
