"""Answers for each loop, and finds the loop that decides for the program."""

import dataclasses
from collections.abc import Mapping, Sequence

from loopbench.graph.body import Unmodelled
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Survey
from loopbench.protocol.jobs import Arm, arm_name
from loopbench.speed.causes.blame import Pricing, blame_for
from loopbench.speed.causes.judgement import TimedEffect, judge
from loopbench.speed.causes.profile import Profile
from loopbench.speed.causes.unprofiled import compiled_loops, unreached, without_model
from loopbench.speed.explanation import COPYING, Diagnosis, LoopAnswer
from loopbench.speed.headline import headline
from loopbench.speed.predict.prediction import Model
from loopbench.speed.settings import USUAL_SETTINGS, PoolTimes, raised_alone, widest_usual
from loopbench.thresholds import CHAINED, LIKELY_GAIN, NOTABLE_SHARE, SEEN_SHARE

_CHAIN_CAUSES = ("carried_dependency", "side_effect")
_ON_A_PATH = (*_CHAIN_CAUSES, "input_wait")
_SETTLED_BY_THE_GRAPH = (*_CHAIN_CAUSES, *COPYING, "too_cheap", "no_loop")
_NEGLIGIBLE_SHARE = 0.01


def diagnose(
    survey: Survey,
    model: Model | Unmodelled,
    settings: Sequence[int],
    sweep: PoolTimes,
    own_threads: int | None = None,
) -> Diagnosis:
    """`sweep` may hold no timings; the answer then rests on the survey alone. Fixes are priced
    over the program in its own pool, which by default has a thread a core."""
    if (found := reach(survey)).obstacle:
        return unreached(survey, found)
    if isinstance(model, Unmodelled) or not model.swept:
        return without_model(survey, found.why or str(model), sweep)
    families = survey.families(model.swept)
    profiles = {name: Profile(model, name) for name in model.swept}
    held = [
        profile
        for profile in profiles.values()
        if judge(profile, TimedEffect()).cause == "side_effect"
    ]
    pricing = Pricing(sweep.threads, own_threads or model.cores, held)
    answers = {
        name: _answer(profiles[name], families, head, settings, sweep, pricing)
        for head, names in families.items()
        for name in names
    }
    compiled = compiled_loops(survey, model)
    deciding = _deciding([*answers.values(), *compiled])
    merged = {n: _as_one([answers[m] for m in names]) for names in families.values() for n in names}
    if deciding.name in merged and merged[deciding.name].cause == deciding.cause:
        deciding = merged[deciding.name]
    order = [loop.name for loop in survey.loops]
    heads = [merged[names[0]] for names in families.values()]
    loops = tuple(sorted([*heads, *compiled], key=lambda loop: order.index(loop.name)))
    mixed = any(loop.cause != deciding.cause for loop in loops)
    named = f"at {deciding.source}" if deciding.source else deciding.name
    reason = f"The loop {named} matters most. {deciding.reason}" if mixed else deciding.reason
    return Diagnosis(deciding.cause, reason, deciding.blamed, deciding.fix, loops, deciding)


def is_settled(model: Model) -> bool:
    """Whether the graph alone shows that no setting gains: a chain, or a trivial body."""
    wide = USUAL_SETTINGS[-1]
    if not model.swept or model.speedup(model.at(wide), wide) >= LIKELY_GAIN:
        return False
    notable = (
        profile for name in model.swept if (profile := Profile(model, name)).share >= NOTABLE_SHARE
    )
    return all(judge(profile, TimedEffect()).cause in _SETTLED_BY_THE_GRAPH for profile in notable)


def _as_one(family: Sequence[LoopAnswer]) -> LoopAnswer:
    """A forward loop with its gradients. Where their causes differ, the weightier one's holds."""
    forward, *gradients = family
    if not gradients:
        return forward
    telling = _deciding(family)
    if telling.cause == forward.cause:
        telling = forward
    return dataclasses.replace(
        telling,
        name=forward.name,
        parent=forward.parent,
        reason=("" if telling is forward else "The loop that computes its gradient matters most. ")
        + telling.reason,
        share=sum(loop.share or 0.0 for loop in family),
        gradients=tuple(loop.name for loop in gradients),
        paths=tuple(path for loop in family if loop.cause == telling.cause for path in loop.paths),
    )


def _answer(
    profile: Profile,
    families: Mapping[str, Sequence[str]],
    head: str,
    settings: Sequence[int],
    sweep: PoolTimes,
    pricing: Pricing,
) -> LoopAnswer:
    model, name, wide = profile.model, profile.name, widest_usual(settings)
    only_loop, widest = len(families) == 1, sorted({wide, max(settings)})
    predicted = {
        str(setting): model.speedup(raised_alone(model, families[head], setting), sweep.threads)
        for setting in (settings if only_loop or profile.share >= _NEGLIGIBLE_SHARE else widest)
    }
    arms: dict[str, Arm] = {str(wide): raised_alone(model, families[head], wide)}
    if only_loop:
        arms = {str(setting): setting for setting in settings}
    measured = {p: estimate for p, arm in arms.items() if (estimate := sweep.speedup(arm))}
    best = headline({int(setting): gain for setting, gain in measured.items() if setting != "1"})
    telling = str(best.parallel_iterations if best and best.gain.is_gain else wide)
    seen = TimedEffect(
        predicted.get(telling, 1.0),
        measured.get(telling) if profile.share >= SEEN_SHARE else None,
        sweep.timings.cores_used(arm_name(1)) if measured else None,
        model.costs.busy,
        sweep.timings.busy,
    )
    cause, reason, busy_cores = judge(profile, seen)
    blamed, chain, fix, no_fix = blame_for(cause, profile, pricing)
    loop = model.graph.loops[name]
    copies_in_turn = (
        cause in COPYING and profile.chain_share >= CHAINED and profile.chain_lines.first == blamed
    )
    return LoopAnswer(
        name,
        loop.parent,
        loop.source,
        loop.parallel_iterations,
        cause,
        f"{reason} {no_fix}".rstrip(),
        blamed,
        profile.share,
        model.usual_trips(name),
        profile.chain_share,
        tuple(chain),
        model.cap(model.at(max(settings)), sweep.threads, [name]) if cause == "parallel" else None,
        fix,
        predicted,
        {setting: estimate.value for setting, estimate in measured.items()},
        tuple(setting for setting, estimate in measured.items() if estimate.is_vague),
        computes=profile.computes,
        paths=profile.paths if cause in _ON_A_PATH or copies_in_turn else (),
        busy_cores=busy_cores,
    )


def _deciding(loops: Sequence[LoopAnswer]) -> LoopAnswer:
    """Among loops that follow one another, a chain with a large share of their time decides;
    failing that, the cause that holds the most time. Needless copies come before both."""
    if copying := [loop for loop in loops if loop.cause in COPYING]:
        return max(copying, key=lambda loop: loop.chain[0].share)
    names = {loop.name for loop in loops}
    tops = [(top.share or 0.0, _in_nest(top, loops)) for top in loops if top.parent not in names]
    chained = [
        (share * (loop.chain_share or 0), loop)
        for share, loop in tops
        if loop.cause in _CHAIN_CAUSES
    ]
    if chained and sum(share for share, _ in chained) >= CHAINED * sum(s for s, _ in tops):
        # One that can be freed for a gain comes first, or the answer would be to do nothing.
        freeable = [(share, loop) for share, loop in chained if loop.fix and loop.fix.is_sure]
        return _weightiest(freeable or chained)
    return _weightiest(tops)


def _weightiest(shares: Sequence[tuple[float, LoopAnswer]]) -> LoopAnswer:
    """The largest loop of the cause that holds the most time."""

    def weight(pair: tuple[float, LoopAnswer]) -> tuple[float, float]:
        return sum(share for share, loop in shares if loop.cause == pair[1].cause), pair[0]

    return max(shares, key=weight)[1]


def _in_nest(outer: LoopAnswer, loops: Sequence[LoopAnswer]) -> LoopAnswer:
    """The loop that decides for a nest. An inner loop's work overlaps if either loop allows it."""
    inner = [loop for loop in loops if loop.parent == outer.name]
    heaviest = max(inner, key=lambda loop: loop.share or 0.0, default=None)
    if outer.cause == "parallel" or not heaviest or (heaviest.share or 0) < (outer.share or 0) / 2:
        return outer
    within = _in_nest(heaviest, loops)
    # With both blocked, freeing either would do, and a side effect is the easier to remove,
    # unless it is a library's.
    own = not (outer.source and outer.source.library)
    prefer_outer = own and outer.cause in ("side_effect", "unclear") and within.cause != outer.cause
    if within.cause in ("xla", "no_loop") or (prefer_outer and within.cause != "parallel"):
        return outer
    return within
