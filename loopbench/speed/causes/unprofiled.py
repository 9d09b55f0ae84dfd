"""Answers that need no profile: the setting has nothing to act on, or there is no usable trace."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from loopbench.protocol.loop_graph import Source
from loopbench.speed.causes import advice
from loopbench.speed.causes.blame import PRICED_AT
from loopbench.speed.causes.judgement import Seen
from loopbench.speed.explanation import Cause, Diagnosis, Fix, LoopAnswer
from loopbench.speed.predict.prediction import Model
from loopbench.speed.tuning.measurements import BASELINE, Series
from loopbench.speed.tuning.sweep import widest_usual
from loopbench.wording import seconds

_XLA = "XLA compiles the loop and runs its iterations in turn; it has no window."
_OPS_BEYOND_TRACING = 400_000
_CHEAP_OP_S = 3e-6


def without_effect(survey: dict[str, Any]) -> Diagnosis | None:
    if survey["pipeline"]:
        return Diagnosis(
            "no_loop",
            "The program is an input pipeline, which has no parallel_iterations.",
            fix=Fix(
                "Its own settings, such as num_parallel_calls, decide; `loopbench run` sweeps them."
            ),
        )
    if survey["mode"] == "eager":
        return _eager(survey)
    compiled = compiled_loops(survey)
    if survey["compiled_at"] or (compiled and not survey["swept"]):
        place = Source.from_json(survey["compiled_at"]) or compiled[0].blamed
        return Diagnosis("xla", _XLA, place, Fix(advice.XLA), tuple(compiled))
    return None if survey["swept"] else _no_loop(survey)


def _no_loop(survey: dict[str, Any]) -> Diagnosis:
    nodes = survey["graph"]["nodes"] if "graph" in survey else ()
    if reduces := [node for node in nodes if node["op"] == "ReduceDataset"]:
        reason = (
            "A `for` over a tf.data.Dataset becomes one op that takes the elements in turn. "
            "It has no parallel_iterations."
        )
        place = Source.from_json(reduces[0]["source"])
        return Diagnosis("no_loop", reason, place, Fix(advice.DATASET_LOOP))
    if survey["loops"]:
        return Diagnosis("no_loop", "No loop is in scope. `loopbench inspect` lists the loops.")
    reason = "The graph has no loop. A Python loop over range() or a list is unrolled."
    return Diagnosis("no_loop", reason, fix=Fix(advice.UNROLLED))


def without_executed_loop(
    survey: dict[str, Any], model: Model, windows: Sequence[int], sweep: Series
) -> Diagnosis:
    """The program builds a loop, and the executed graph shows none."""
    if hiding := next((node for node in model.graph.nodes.values() if node.hides_loop), None):
        why = f"the loop is inside {hiding.path}, which TensorFlow runs as one op"
        return without_model(survey, why, windows, sweep)
    reason = "TensorFlow prunes the loops in scope: nothing that the program returns needs them."
    return Diagnosis("no_loop", reason)


def _eager(survey: dict[str, Any]) -> Diagnosis:
    place = Source.from_json(survey.get("eager_loop"))
    if survey.get("hidden_loop") and not place:
        reason = (
            "The program runs eagerly, and its loop is in a tf.function that it calls. The "
            "setting may well matter there, but loopbench cannot reach it."
        )
        return Diagnosis("unclear", reason, fix=Fix(advice.HIDDEN_LOOP))
    loop = f"the loop at {place}" if place else "any loop in it"
    reason = f"The program runs eagerly, so {loop} is plain Python and ignores the setting."
    return Diagnosis("eager", reason, fix=Fix(advice.EAGER))


def priced_as_function(fix: Fix, survey: dict[str, Any], model: Model | None) -> Fix:
    """`survey` is of the same program under tf.function."""
    if survey["status"] != "ok":
        return Fix(f"{fix.advice} As it stands, that fails: {survey['error']}")
    if not model or not model.swept:
        return fix
    return Fix(fix.advice, model.speedup(model.at(PRICED_AT), PRICED_AT), PRICED_AT, PRICED_AT)


def _plain(loop: dict[str, Any], cause: Cause, reason: str) -> LoopAnswer:
    source = Source.from_json(loop["source"])
    return LoopAnswer(
        loop["name"], loop["parent"], source, loop["parallel_iterations"], cause, reason
    )


def compiled_loops(survey: dict[str, Any], model: Model | None = None) -> list[LoopAnswer]:
    return [
        dataclasses.replace(
            _plain(loop, "xla", _XLA),
            blamed=Source.from_json(survey["compiled_at"] or loop.get("compiled_at")),
            share=_share_of_call(model, loop["name"]) if model else None,
            fix=Fix(advice.XLA),
        )
        for loop in survey["loops"]
        if loop["compiled"]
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


def without_model(
    survey: dict[str, Any], why: str, windows: Sequence[int], sweep: Series
) -> Diagnosis:
    seen = Seen(measured=sweep.speedup(widest_usual(windows)), busy_timing=sweep.timings.busy)
    too_long = any("missing" in trace for trace in survey.get("traces", []))
    call_s = sweep.seconds(BASELINE) if seen.measured else survey["call_s"]
    lacking = f"There is no prediction and no line, because {why}."
    if seen.gained:
        found = Diagnosis("parallel", f"The iterations overlap. {lacking}")
    elif too_long and (op_s := call_s / _OPS_BEYOND_TRACING) < _CHEAP_OP_S:
        reason = f"Its ops take under {seconds(op_s)} on average, too little to overlap. {lacking}"
        found = Diagnosis("too_cheap", reason, fix=Fix(advice.TOO_CHEAP))
    else:
        found = Diagnosis(
            "unclear", f"Without a measured gain, only a trace could give the cause. {lacking}"
        )
    swept = [loop for loop in survey["loops"] if loop["name"] in survey["swept"]]
    cause = found.cause if len(swept) == 1 else "unclear"
    loops = [_plain(loop, cause, found.reason if len(swept) == 1 else lacking) for loop in swept]
    return dataclasses.replace(found, loops=(*loops, *compiled_loops(survey)))
