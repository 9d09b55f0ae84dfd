"""The sentences of an answer that the account gives."""

from collections.abc import Iterator

from loopbench.journal.account import Account
from loopbench.protocol.loop_graph import Source
from loopbench.speed.explanation import Fix
from loopbench.speed.whole_run import drags
from loopbench.speed.whole_run.advice import PARTS, percent, said_of
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.thresholds import CHAINED, NOTABLE_SHARE
from loopbench.wording import listed, seconds, times

COMPILED = "XLA runs the whole call as one op, so its time cannot be split by line."
TUNE = "Run `loopbench tune` on the script for the edit. It verifies the edit by running it."


def summary(run: WholeRun, drag: drags.AnyDrag) -> str:
    said, step, share = said_of(run, drag), run.account.step, _share(run, drag)
    if drag.once or not step:
        lead = f"After set-up the run takes {seconds(run.costs.work_s)}"
    else:
        lead = f"A step takes {seconds(step.seconds)}"
    return f"{lead}, and {percent(share)} of that is {said.cost}. {said.action}"


def reason(run: WholeRun, drag: drags.AnyDrag) -> str:
    return said_of(run, drag).reason


def fix(run: WholeRun, drag: drags.AnyDrag) -> Fix:
    advice, step, gain = said_of(run, drag).advice, run.account.step, run.gain(drag)
    if not drag.saved_s:
        return Fix(advice)
    if drag.once or not step:
        return Fix(advice, gain, caveat=f"It saves about {seconds(drag.saved_s)}, once.")
    left = seconds(max(step.seconds - run.costs.in_a_step(drag.saved_s), step.seconds / 50))
    if isinstance(drag, drags.InputWait | drags.OwnPython):
        free = "input" if isinstance(drag, drags.InputWait) else "Python"
        most = f"That is the most it could give: with free {free}, a step would take {left}."
        return Fix(advice, gain, caveat=most, conditional=True)
    return Fix(advice, gain, caveat=f"A step would then take about {left}.")


def by_hand(run: WholeRun, drag: drags.AnyDrag, was_refused: bool) -> str:
    """`was_refused` if `tune` has found the usual edit to be wrong for this script."""
    said = said_of(run, drag)
    if was_refused:
        return (
            f"The time goes to {said.cost} at {drag.source}, but the usual edit for that does not "
            "suit this script. Deal with the reason below, and run `tune` again."
        )
    return f"{said.action} {said.reason} {said.advice}"


def also(run: WholeRun, drag: drags.AnyDrag) -> str:
    said, whole = said_of(run, drag), "the run" if drag.once else "a step"
    share = percent(_share(run, drag))
    return f"Also, {share} of {whole} is {said.cost} (about {times(run.gain(drag))}). {said.action}"


def beside_the_table(run: WholeRun, drag: drags.AnyDrag) -> Iterator[str]:
    """Why the summary's share is in no row of the account."""
    if drag.once or not (step := run.account.step):
        return
    share = percent(_share(run, drag))
    if share not in {percent(part.step_seconds / step.seconds) for part in run.account.parts}:
        yield f"The table splits a step by kind of work, so no single row has the {share} above."


def of_step(account: Account) -> str:
    """The largest parts of a step, or of the run if it has no steps."""
    step = account.step
    timed = {p.kind: p.step_seconds if step else p.seconds for p in account.parts}
    whole_s = step.seconds if step else account.seconds
    ranked = sorted(timed, key=lambda kind: -timed[kind])
    notable = [kind for kind in ranked if timed[kind] >= NOTABLE_SHARE * whole_s] or ranked[:1]
    shares = listed(f"{percent(timed[kind] / whole_s)} {PARTS[kind]}" for kind in notable)
    if not step:
        return f"The run takes {seconds(whole_s)}, and repeats no step: {shares}."
    return f"A step takes {seconds(whole_s)}: {shares}."


def in_its_ops(run: WholeRun, heaviest: Source | None) -> str:
    at = f" Its ops take longest at {heaviest}." if heaviest else ""
    return f"{of_step(run.account)}{at}"


def why_no_loop(run: WholeRun, is_eager: bool, has_loops: bool) -> str:
    if not run.costs.steps and not run.calls_s:
        return (
            "The program calls no graph and repeats no step. If the file only defines functions, "
            "name one, as in file.py:function."
        )
    if is_eager:
        return (
            "The program runs its ops eagerly, and no graph loop takes its time. Nothing around "
            "the ops costs enough to be worth an edit."
        )
    where = "The calls that take the time have" if has_loops else "The program runs"
    return (
        f"{where} no graph loop, so parallel_iterations has nothing to act on. To go faster, the "
        "ops must have less to do."
    )


def unprofiled(error: str) -> str:
    return f"The call could not be profiled line by line: {error}"


def on_keras(run: WholeRun) -> Iterator[str]:
    """Only for one long `fit`. In a loop of short ones, this time has a cause of its own."""
    anchor = run.costs.steps and run.costs.steps.anchor
    if anchor and anchor.kind != "keras" and run.keras_share >= CHAINED:
        yield (
            f"Keras's own work between batches takes {percent(run.keras_share)} of a step. Use "
            "larger batches, or pass steps_per_execution=32 to compile()."
        )


def _share(run: WholeRun, drag: drags.AnyDrag) -> float:
    step = run.account.step
    if drag.once or not step:
        return drag.cost_s / run.whole_s(drag)
    return run.costs.in_a_step(drag.cost_s) / step.seconds
