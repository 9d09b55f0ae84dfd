"""Answers that need no profile: the setting has nothing to act on, or there is no usable trace."""

import dataclasses

from loopbench.graph.reach import COMPILED, Obstacle, Reach
from loopbench.protocol.evidence import BuiltLoop, Failed, GraphRun, Survey, TooLong, XlaRun
from loopbench.speed.causes import advice
from loopbench.speed.causes.judgement import TimedEffect
from loopbench.speed.explanation import PRICED_AT, Cause, Diagnosis, Fix, LoopAnswer
from loopbench.speed.headline import headline
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.settings import PoolTimes
from loopbench.thresholds import CHEAP_OP_S, WORTHWHILE_FIX
from loopbench.wording import seconds

_OPS_BEYOND_TRACING = 400_000
_CAUSES: dict[Obstacle, Cause] = {"xla": "xla", "eager": "eager", "eager_caller": "unclear"}


def unreached(survey: Survey, found: Reach) -> Diagnosis:
    assert found.obstacle
    loops = compiled_loops(survey) if found.obstacle == "xla" else []
    cause = _CAUSES.get(found.obstacle, "no_loop")
    return Diagnosis(cause, found.sentence, found.source, Fix(found.remedy), tuple(loops))


def priced_as_function(
    eager: Diagnosis, eager_s: float, survey: Survey | Failed, cores: int, own_threads: int
) -> Diagnosis:
    """`survey` is of the same program under tf.function."""
    assert eager.fix
    text = eager.fix.advice
    if isinstance(survey, Failed):
        fails = f"{eager.reason} Under tf.function it fails: {survey.error}"
        return dataclasses.replace(eager, reason=fails, fix=None)
    if not isinstance(model := model_of(survey, cores), Model) or not model.swept:
        return eager
    wide = model.at(PRICED_AT)
    if eager_s < WORTHWHILE_FIX * model.seconds(wide, PRICED_AT):
        little = (
            f"{eager.reason} tf.function alone is predicted to gain little; run `loopbench "
            "explain` with --mode function to see why."
        )
        return dataclasses.replace(eager, reason=little, fix=None)
    # The eager time is of a first call, which is too rough to quote. Eager code is no faster than
    # the graph at 1, so that is the baseline; what leaving Python saves besides has no figure.
    if (gain := model.speedup(wide, PRICED_AT)) < WORTHWHILE_FIX:
        return eager
    alone = model.speedup({}, own_threads)
    fix = Fix(text).priced(alone, gain, PRICED_AT, gain)
    return dataclasses.replace(eager, fix=fix)


def _plain(loop: BuiltLoop, cause: Cause, reason: str) -> LoopAnswer:
    return LoopAnswer(loop.name, loop.parent, loop.source, loop.parallel_iterations, cause, reason)


def compiled_loops(survey: Survey, model: Model | None = None) -> list[LoopAnswer]:
    whole = survey.execution.asked_at if isinstance(survey.execution, XlaRun) else None
    return [
        dataclasses.replace(
            _plain(loop, "xla", COMPILED.sentence),
            blamed=whole or loop.compiled_at,
            share=_share_of_call(model, loop.name) if model else None,
            fix=Fix(COMPILED.remedy),
        )
        for loop in survey.loops
        if loop.compiled
    ]


def _share_of_call(model: Model, loop: str) -> float:
    """A compiled function runs as one op, whose name begins those of its loops."""
    timed = zip(model.unrolled.steps, model.costs.seconds, strict=True)
    held = sum(
        seconds
        for step, seconds in timed
        if step.node and loop.startswith(step.node.path.removesuffix("_xla_run") + "/")
    )
    return held / sum(model.costs.seconds)


def without_model(survey: Survey, why: str, sweep: PoolTimes) -> Diagnosis:
    best = headline(sweep.gains)
    seen = TimedEffect(measured=best.gain if best else None, busy_timing=sweep.timings.busy)
    traces = survey.execution.traces if isinstance(survey.execution, GraphRun) else []
    too_long = any(isinstance(trace, TooLong) for trace in traces)
    call_s = sweep.seconds(1) if seen.measured else survey.call_s
    lacking = f"loopbench cannot predict a gain or name a line, because {why}."
    if seen.gained:
        found = Diagnosis("parallel", f"The iterations overlap. {lacking}")
    elif too_long and (op_s := call_s / _OPS_BEYOND_TRACING) < CHEAP_OP_S:
        reason = f"Its ops take under {seconds(op_s)} on average, too little to overlap. {lacking}"
        found = Diagnosis("too_cheap", reason, fix=Fix(advice.TOO_CHEAP))
    else:
        found = Diagnosis(
            "unclear",
            f"No clear gain was measured, and finding the cause needs a usable trace. {lacking}",
        )
    swept = [loop for loop in survey.loops if loop.name in survey.swept]
    cause = found.cause if len(swept) == 1 else "unclear"
    loops = [_plain(loop, cause, found.reason if len(swept) == 1 else lacking) for loop in swept]
    return dataclasses.replace(found, loops=(*loops, *compiled_loops(survey)))
