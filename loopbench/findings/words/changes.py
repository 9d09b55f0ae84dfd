"""What `compare` says of two runs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from loopbench.journal.changed_results import ChangedResults, WhyUnknown
from loopbench.journal.changed_times import ChangedTimes
from loopbench.journal.lining_up import Difference
from loopbench.speed.options.reasons import spoken_gap
from loopbench.speed.whole_run.advice import PARTS
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import MACHINE_DRIFT
from loopbench.wording import at_lines, counted, listed, seconds, times

if TYPE_CHECKING:
    from loopbench.findings.compared_side import ComparedSide
    from loopbench.findings.comparison import ComparedScript, ComparedSetting
    from loopbench.findings.results import Findings

NOT_TIMED = (
    "No setting was timed, so none can be found slower. Run again with a --budget above 0 and at "
    "least two settings."
)
NO_STEPS = (
    "The script did not come to its end, and has no steps to compare, so it cannot be found "
    "slower. Make both runs with --to-end."
)
NO_RESULTS = (
    "No result could be compared, so none can be found different. A pipeline has no result, and "
    "a baseline whose own result varies has none to compare with: `loopbench check` says why."
)
NO_TOLERANCE = (
    "An earlier loopbench made one of the runs, and kept too little to apply a tolerance. So "
    "other rounding counts as a difference too. Make that run again."
)
UNKNOWN_RESULT: dict[WhyUnknown, str] = {
    "old_journal": (
        "The results cannot be compared, because an earlier loopbench made one of the runs. Make "
        "that run again."
    ),
    "failed": "The results cannot be compared, because a run ended with an error. Mend that first.",
    "other_calls": (
        "The results cannot be compared, because some graph calls of the first run have no "
        "counterpart in the other, and no trained variable stands in for them."
    ),
    "other_variables": (
        "The results cannot be compared, because a variable that the first run trained has no "
        "counterpart in the other, with the same shape and the same name or starting value."
    ),
    "eager": (
        "The results cannot be compared. Only trained variables and the outputs of a tf.function "
        "or a Session are, and this script's results are in neither."
    ),
}
TIMED_APART = (
    f"The runs were timed apart, so each interval allows for a machine that ran {MACHINE_DRIFT:g} "
    "times faster or slower. A smaller change cannot be told from noise."
)
_VERDICTS = {"unclear": "within noise"}


def verdict_across(gain: Estimate) -> str:
    return _VERDICTS.get(gain.verdict, gain.verdict)


# Doubts


def doubts_of(findings: "Findings") -> Iterator[str]:
    if findings.partial:
        yield "The run is partial. Complete it with --resume."
    yield from findings.problems
    yield from findings.warnings


def doubts_across(
    first: "ComparedSide", other: "ComparedSide", matched: int, scripts: Sequence["ComparedScript"]
) -> Iterator[str]:
    for side, counterpart in ((first, other), (other, first)):
        if side.findings and matched:
            yield from (f"{side.path}: {text}" for text in doubts_of(side.findings))
        if alone := len(side.settings) - matched:
            yield f"{side.path}: left out {counted(alone, 'setting')} that the other run lacks."
        if side.scripts and not counterpart.scripts:
            yield (
                f"{counterpart.path} has no journal, so only one replayed call is compared, and "
                "not the whole script. Make that run again."
            )
    for script in scripts:
        for side, run in ((first, script.times.before), (other, script.times.after)):
            if run.crowding > 1:
                yield (
                    f"{side.path}: other processes may have made the script "
                    f"{times(run.crowding)} slower, which its interval allows for. Run it on a "
                    "quiet machine to tell smaller changes."
                )


def lacks_summaries(pair: "ComparedSetting") -> bool:
    return pair.likeness == "different" and not (pair.before.summaries and pair.after.summaries)


def failed_before(name: str) -> str:
    return (
        f"{name} ended with an error in the first run, which is thus no baseline. Mend that first."
    )


def unlike_calls(name: str) -> str:
    return f"{name}: its settings are left out, since the two runs replayed unlike calls."


def nothing_in_common(first: "ComparedSide", other: "ComparedSide") -> str:
    for side, counterpart in ((first, other), (other, first)):
        if not (side.scripts or counterpart.settings):
            return (
                f"{side.path} has no journal of a script, and {counterpart.path} has no settings. "
                "Make both runs with the same command, and this version of loopbench."
            )
    return (
        f"{first.path} and {other.path} have no setting in common. Run both with the same "
        "experiments, params, -p, --threads and --intra-threads."
    )


# A script


def of_time(script: "ComparedScript") -> str:
    changed, name = script.times, script.name
    if script.fails_anew:
        return f"{name} now fails, with {changed.after.journal.failure}."
    if not (gain := changed.deciding):
        return (
            f"The time of {name} cannot be compared: it has no steps, and did not come to its end."
        )
    old, new, span = changed.before, changed.after, changed.deciding_span
    least = ""
    if span == "step" and old.account.step and new.account.step:
        now, was = seconds(new.account.step.seconds), seconds(old.account.step.seconds)
        took = f"a step takes {now}, and took {was}"
    else:
        now, was = (
            "over " * run.journal.stopped + seconds(run.work_s if span == "run" else run.loaded_s)
            for run in (new, old)
        )
        least = "at least " * (old.journal.stopped or new.journal.stopped)
        took = (
            f"after its {'set-up' if span == 'run' else 'imports'} it takes {now}, and took {was}"
        )
    if gain.verdict not in ("faster", "slower"):
        return f"The time of {name} is within noise: {took}."
    ratio = times(max(gain.value, 1 / gain.value))
    why = "The change is in its set-up."
    if span != "all":
        why = _largest_change(changed, span == "step", gain.verdict == "slower")
    return f"{name} is {least}{ratio} {gain.verdict}: {took}. {why}"


def _largest_change(changed: ChangedTimes, in_step: bool, is_slower: bool) -> str:
    longer, shorter = (changed.after, changed.before)[:: 1 if is_slower else -1]
    more, less = longer.spent(in_step), shorter.spent(in_step)
    part = longer.account.part(max(more, key=lambda kind: more[kind] - less[kind]))
    heaviest = max(
        part.lines, key=lambda line: line.step_seconds if in_step else line.seconds, default=None
    )
    where = at_lines([heaviest.source]) if heaviest and is_slower else ""
    builds = {
        "tracing": ("trace", changed.after.traces, changed.before.traces),
        "compiling": ("compilation", changed.after.compilations, changed.before.compilations),
    }
    count = ""
    if (built := builds.get(part.kind)) and built[1] != built[2]:
        count = f": it makes {counted(built[1], built[0])}, and made {built[2]:,}"
    return f"The largest change is in {PARTS[part.kind]}{where}{count}."


def of_result(results: ChangedResults) -> str:
    if results.why_unknown:
        return UNKNOWN_RESULT[results.why_unknown]
    counts = {"graph call": results.calls, "trained variable": results.variables}
    compared = listed(counted(count, noun) for noun, count in counts.items() if count)
    if not (telling := results.telling):
        return f"The result is identical, in {compared}. {_not_compared(results)}"
    if results.likeness == "close":
        largest = f" The largest difference: {spoken(telling)}." if telling.excess else ""
        same = f"The result is the same within the tolerance, in {compared}."
        return f"{same}{largest} {_not_compared(results)}"
    said = f"The result differs: {spoken(telling)}."
    if telling.variable and not telling.variable.after:
        return (
            f"{said} If no edit explains that, the script lacks a seed, and `loopbench check` "
            "finds where."
        )
    if results.has_grown:
        return (
            f"{said} Until then the runs differ only within the tolerance, so this may be rounding "
            "that has grown. If so, compare fewer steps, or raise --rtol."
        )
    return said


def _not_compared(results: ChangedResults) -> str:
    left_out = ["what eager code computes outside those"]
    if results.unpaired_calls:
        left_out.append(f"{counted(results.unpaired_calls, 'call')} with no counterpart")
    if results.is_stopped:
        left_out.append("all after the point where the script was stopped (use --to-end)")
    return f"Not compared: {listed(left_out)}."


def spoken(difference: Difference) -> str:
    call, (before, now) = f"call {difference.call + 1:,}", difference.raised
    if not difference.gap:
        return (
            f"{call}{at_lines([difference.source])} raises {now or 'nothing'}, and raised "
            f"{before or 'nothing'}"
        )
    if not (variable := difference.variable):
        when = f"in {call}{at_lines([difference.source])}"
    else:
        when = f"after {counted(variable.after, 'call')}" if variable.after else "at the start"
    return f"{when}, {spoken_gap(difference.gap)}"


# Settings


def of_settings(pairs: Sequence["ComparedSetting"]) -> str:
    verdicts = [pair.speedup.verdict for pair in pairs if pair.speedup]
    likenesses = [pair.likeness for pair in pairs]
    counts = {
        "failed": sum(pair.fails_anew for pair in pairs),
        "became slower": verdicts.count("slower"),
        "became faster": verdicts.count("faster"),
        "may print in another number of orders": sum(pair.allows_others for pair in pairs),
        "gave another result": likenesses.count("different"),
    }
    if changes := [f"{count:,} {change}" for change, count in counts.items() if count]:
        return f"Of {counted(len(pairs), 'setting')}, {listed(changes)}."
    same = likenesses.count("identical") + likenesses.count("close")
    if not (verdicts or same):
        return "No setting has a time or a result in both runs."
    return (
        f"No setting changed beyond noise. Times were compared for {len(verdicts):,} of "
        f"{counted(len(pairs), 'setting')}, and results for {same:,}."
    )
