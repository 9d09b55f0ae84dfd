"""The sentences of an explanation that speak of the whole program."""

import math
from collections.abc import Iterator, Mapping, Sequence

from loopbench.findings.sentences.on_loops import speed_sentence
from loopbench.races.verdicts import Check
from loopbench.speed.causes.profile import Lines
from loopbench.speed.explanation import Diagnosis, Recommendation, Speedups
from loopbench.speed.headline import headline
from loopbench.speed.predict.prediction import Cap, Model
from loopbench.speed.tuning.measurements import BASELINE, Own, Series
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import DISAGREEMENT, MOSTLY
from loopbench.wording import counted, listed, times

CAPS: dict[Cap, str] = {
    "window": "parallel_iterations itself: more iterations could run at once",
    "thread pool": "the inter-op threads: iterations wait for a free one",
    "cores": "the cores: they are all busy",
    "trip count": "the number of iterations: a call cannot be quicker than its slowest iteration",
    "overhead": "the cost of dispatching ops and of entering Python",
    "other work": "work outside the loop",
}
UNREACHED = "The loop's parallel_iterations could not be changed."


def lead(diagnosis: Diagnosis, predicted: Speedups, sweep: Series) -> str:
    if diagnosis.cause in ("xla", "eager", "no_loop"):
        return "parallel_iterations has no effect here."
    threads = counted(sweep.threads, "inter-op thread")
    if len(sweep.windows) < 2:
        widest = max(predicted, key=int, default=BASELINE)
        if widest == BASELINE:
            return "No parallel_iterations above 1 was measured."
        return (
            f"Not measured. Predicted: {times(predicted[widest])} at parallel_iterations={widest} "
            f"with {threads}, compared with a setting of 1."
        )
    said = speed_sentence(sweep.gains, 1, sweep.timings.duration(BASELINE).value)
    return f"{said} Timed with {threads}.{_already_above_one(diagnosis, sweep)}"


def _already_above_one(diagnosis: Diagnosis, sweep: Series) -> str:
    """A gain over 1 would otherwise be read as one that the program has yet to make."""
    own = sorted({loop.parallel_iterations for loop in diagnosis.loops if loop.cause != "xla"})
    found = headline(sweep.gains)
    gains = found and found.answer in ("helps", "seems to help", "helps a little")
    if not gains or max(own, default=1) == 1:
        return ""
    return (
        f" The program as written already has parallel_iterations={listed(own)}, so that is not "
        "the gain from changing it."
    )


def race(check: Check | None, differing: Sequence[int]) -> str | None:
    if check and check.verdict == "varies":
        found = (place for race in check.races for place in race.places)
        places = dict.fromkeys(map(str, sorted(found, key=lambda place: (place.file, place.line))))
        at = f" The race is at {listed(places)}." if places else ""
        return f"{check.reason}{at} A faster setting can give a different result."
    if differing:
        return (
            f"The result at parallel_iterations={listed(differing)} differs from the result at 1."
        )
    return None


def without_the_race(fastest: Recommendation) -> str:
    return (
        "Once the race is gone, or if it does not matter, "
        f"parallel_iterations={fastest.parallel_iterations} with "
        f"{counted(fastest.threads, 'inter-op thread')} is {times(fastest.over_written or 1)} "
        "faster than now."
    )


def as_written(model: Model, own: Own, measured: float | None) -> str:
    """What a parallel program gains over 1, with its own setting and its own pool."""
    gain = times(measured) if measured else f"a predicted {times(model.speedup({}, own.threads))}"
    cap = model.cap({}, own.threads, model.swept)
    whose = "the default" if own.threads == model.cores else "its own"
    pool = f"{whose} {counted(own.threads, 'inter-op thread')}"
    return (
        f"As written (parallel_iterations={listed(sorted(own.windows))}, with {pool}) it gains "
        f"{gain} over a setting of 1, capped by {CAPS[cap]}."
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
        which = "The measurement is too noisy to say which is right; try a larger --budget."
    elif diagnosis.cause == "python_lock":
        which = (
            "Trust the measurement: the prediction leaves out the cost of passing the GIL between "
            "threads."
        )
    else:
        which = "Trust the measurement: the prediction leaves out caches and memory bandwidth."
    yield (
        f"Prediction and measurement disagree at parallel_iterations={worst}: "
        f"{times(predicted[worst])} against {times(gain.value)}. {which}"
    )
