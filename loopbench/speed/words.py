"""The sentences of an explanation that speak of the whole program."""

import math
from collections.abc import Iterator, Mapping, Sequence

from loopbench.graph.lengths import most_iterations
from loopbench.protocol.evidence import Shortened, Survey
from loopbench.races.answer import Check
from loopbench.speed.causes.profile import Lines
from loopbench.speed.explanation import (
    Cause,
    Diagnosis,
    Explanation,
    KeptForGradient,
    Recommendation,
    Speedups,
)
from loopbench.speed.headline import SettingEffect, headline
from loopbench.speed.predict.prediction import Cap, Model
from loopbench.speed.settings import OwnSettings
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import DISAGREEMENT, MOSTLY
from loopbench.wording import (
    TOO_NOISY,
    counted,
    figure,
    interval,
    listed,
    seconds,
    size,
    times,
    verdict,
)

_EFFECTS = {
    SettingEffect.HELPS: "helps",
    SettingEffect.SEEMS_TO_HELP: "seems to help",
    SettingEffect.HELPS_A_LITTLE: "helps a little",
    SettingEffect.SLOWS: "slows the loop",
    SettingEffect.SLOWS_A_LITTLE: "slows the loop a little",
    SettingEffect.NO_GAIN: "does not help",
    SettingEffect.UNCLEAR: "shows no clear gain",
}
WAITS_FALSELY = (
    "A replay of the call waits for its input, which the program's own calls hardly did. So that "
    "wait is left out, and the speed-ups are predictions alone."
)
THE_LOOP = "This is the loop."
THE_PROGRAM = "The program begins here."
CAUSES: dict[Cause, str] = {
    "retracing": "retracing",
    "unrolled": "an unrolled Python loop",
    "graph_growth": "a growing graph",
    "call_overhead": "the overhead of each call",
    "python": "the program's own Python",
    "growing_tensor": "a growing tensor",
    "sliced_gradient": "the gradient of a slice",
    "parallel": "nothing blocks the loop",
    "carried_dependency": "a carried dependency",
    "side_effect": "a side effect",
    "cores_saturated": "the cores are full",
    "python_lock": "Python's GIL",
    "too_cheap": "too little work in an iteration",
    "input_wait": "waiting for input",
    "xla": "compiled by XLA",
    "eager": "eager execution",
    "no_loop": "no loop to overlap",
    "unclear": "unclear",
}
CAPS: dict[Cap, str] = {
    "window": "parallel_iterations itself: more iterations could run at once",
    "thread pool": "the inter-op threads: iterations wait for a free one",
    "cores": "the cores: they are all busy",
    "trip count": "the number of iterations: a call cannot be quicker than its slowest iteration",
    "overhead": "the cost of dispatching ops and of entering Python",
    "other work": "work outside the loop",
}


def speed_sentence(gains: Mapping[int, Estimate], baseline: int | None, call_s: float) -> str:
    """The headline of `run` and of `explain`."""
    start = f"{seconds(call_s)} a call at a setting of {baseline}"
    if not (found := headline(gains)):
        return f"It takes {start}."
    if found.gain.is_vague:
        at = "" if found.effect == SettingEffect.UNCLEAR else f" at {found.parallel_iterations}"
        return (
            f"parallel_iterations {_EFFECTS[found.effect]}{at}, and the times are {TOO_NOISY} "
            f"(about {start}). Measure on a quiet machine, or with a larger --budget."
        )
    size = verdict(found.gain) if found.gain.is_slight else times(found.gain.value)
    gain = f"{size} at {found.parallel_iterations} ({interval(found.gain)}), compared with {start}"
    ending = "."
    if found.slower:
        ending = f", but a setting of {found.slower} is slower ({figure(gains[found.slower])})."
    elif found.effect == SettingEffect.HELPS and found.parallel_iterations != max(gains):
        ending = ", and higher settings add nothing clear."
    elif found.effect in (SettingEffect.SEEMS_TO_HELP, SettingEffect.UNCLEAR):
        ending = ". A larger --budget narrows the interval."
    best = "at best " if found.effect == SettingEffect.NO_GAIN else ""
    return f"parallel_iterations {_EFFECTS[found.effect]}: {best}{gain}{ending}"


def gain_over_one(answer: Explanation) -> str:
    """What the setting gains, whatever the program's own is."""
    if answer.cause in ("xla", "eager", "no_loop"):
        return "parallel_iterations has no effect here."
    threads = counted(answer.threads, "inter-op thread")
    gains = {int(setting): gain for setting, gain in answer.estimates.items() if setting != "1"}
    timed = {
        s.parallel_iterations: s.seconds for s in answer.settings if s.threads == answer.threads
    }
    if gains and (serial_s := timed.get(1)):
        said = speed_sentence(gains, 1, serial_s)
        return f"{said} Timed with {threads}.{_already_above_one(answer, gains)}"
    widest = max(answer.predicted, key=int, default="1")
    if widest == "1":
        return "No parallel_iterations above 1 was measured."
    return (
        f"Not measured. Predicted: {times(answer.predicted[widest])} at "
        f"parallel_iterations={widest} with {threads}, compared with a setting of 1."
    )


def _already_above_one(answer: Explanation, gains: Mapping[int, Estimate]) -> str:
    """A gain over 1 would otherwise be read as one that the program has yet to make."""
    own = sorted({loop.parallel_iterations for loop in answer.loops if loop.cause != "xla"})
    found = headline(gains)
    helps = found and found.effect in (
        SettingEffect.HELPS,
        SettingEffect.SEEMS_TO_HELP,
        SettingEffect.HELPS_A_LITTLE,
    )
    if not helps or max(own, default=1) == 1:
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


def as_written(model: Model, own: OwnSettings, measured: float | None) -> str:
    """What a parallel program gains over 1, with its own setting and its own pool."""
    gain = times(measured) if measured else f"a predicted {times(model.speedup({}, own.threads))}"
    cap = model.cap({}, own.threads, model.swept)
    whose = "the default" if own.threads == model.cores else "its own"
    pool = f"{whose} {counted(own.threads, 'inter-op thread')}"
    return (
        f"As written (parallel_iterations={listed(sorted(own.values))}, with {pool}) it gains "
        f"{gain} over a setting of 1, capped by {CAPS[cap]}."
    )


def kept_tensors(kept: KeptForGradient) -> str:
    made = f"; {kept.source} makes {size(kept.source_bytes)} of them" if kept.source else ""
    return (
        f"For the gradient, a call keeps about {size(kept.bytes)} of tensors from all its "
        f"iterations{made}. Fewer iterations or tf.recompute_grad would keep less."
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


def traced_in_part(survey: Survey, drifts: bool) -> Iterator[str]:
    if not (cut := survey.cut) or not (extent := survey.extent):
        return
    longest = max(
        survey.loops,
        key=lambda loop: extent.loops[loop.name].mean if loop.name in extent.loops else 0,
    )
    several = sum(trips.mean > cut.iterations for trips in extent.loops.values()) > 1
    loop = f"The loop at {longest.source}" if longest.source else f"The loop {longest.name}"
    yield (
        f"{loop} runs {most_iterations(extent):,} iterations, so only the first "
        f"{cut.iterations:,} iterations{' of each loop' if several else ''} were traced."
    )
    if drifts:
        yield (
            "Later iterations take a different time from those, so op times were sampled "
            "throughout the call."
        )
    if cut.error:
        yield "The program fails if its loops end that early, so what follows them was not traced."


def timed_shortened(shortened: Shortened) -> str:
    return (
        f"A call is too slow to time at every setting, so a copy that stops after "
        f"{shortened.iterations:,} iterations was timed. The speed-ups are that copy's, and its "
        "times are scaled up to the whole call."
    )


def too_slow_to_time(call_s: float) -> str:
    return (
        f"A call takes about {seconds(call_s)}, too long to time at every setting, and no "
        "shortened copy can stand in for it. So the speed-ups are predictions alone; a larger "
        "--budget times them."
    )
