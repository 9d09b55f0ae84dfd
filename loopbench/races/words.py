"""The sentences of `check` and `replay`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loopbench.graph.reach import EAGER_CALLER, PIPELINE, eager_reach
from loopbench.graph.words import TOO_LONG
from loopbench.pipelines.words import symptom_sentences
from loopbench.races.script import words as script_words
from loopbench.wording import counted, first_few, listed

if TYPE_CHECKING:
    from loopbench.races.answer import Check, Ground, RaceFinding, Unforced
    from loopbench.races.script.parting import FirstDifference

STALLED = "The call made no progress in this order, so loopbench stopped forcing it."
OTHER_STEPS = (
    "The call did not run exactly the ops that this order names: it took other branches or ran "
    "fewer iterations."
)
NO_EVIDENCE = "What was printed or traced does not confirm the order."
AGREE = "The runs agree, bit for bit."
UNFORCED = "No order was forced, so another call may give another result."

_MOST_GAPS = 3
_VARIES = "The result depends on how TensorFlow schedules the ops"
_UNTRIED = "Nothing was tried: "
# In these texts, {0} and {1} are a ground's numbers.
_GROUNDS = {
    "schedule": _VARIES + ".",
    "rounding": _VARIES + ", but only by floating-point rounding.",
    "random_stream": _VARIES + ", even if you set a seed.",
    "compiled": "XLA compiles the program, and runs one iteration after another in program order.",
    "eager": "The program runs eagerly, one op after another, so parallel_iterations has no "
    "effect.",
    "no_conflicts": "No op changes state that another op or another iteration uses.",
    "all_ordered": "Wherever the order of two uses of shared state could matter, the graph fixes "
    "that order.",
    "only_callbacks": "The graph leaves only Python callbacks unordered ({places}), and shows no "
    "state that they share. {tried} forced orders agreed.",
    "steady_kernels": "It runs on a CPU, and loopbench knows of all the ops whose output can "
    "depend on their threads or buffers.",
    "whole_ops": "Each op gives the same output for the same inputs and state.",
    "same_dependencies": "The dependencies that order the ops of the traced call also order them "
    "in longer or other calls.",
    "marked_pure": "Python that is marked stateful=False keeps no state ({places}).",
    "tame_callbacks": "Python callbacks start no threads and use none of the graph's variables.",
    "steady_feed": "What feeds a queue or a dataset gives the same elements in the same order.",
    "no_threads": "The program's Python starts no threads.",
    "pipeline": f"{_UNTRIED}{PIPELINE.why}.",
    "eager_caller": f"{_UNTRIED}{EAGER_CALLER.why}. {EAGER_CALLER.remedy}",
    "too_long": f"{_UNTRIED}{TOO_LONG}.",
    "needs_all_iterations": _UNTRIED + "the call is too long to force orders on, and the program "
    "fails if its loops end early ({message}). Check it on a shorter input.",
    "unmodelled": _UNTRIED + "{message}.",
    "unvouched": "No proof is possible: {gaps}.",
    "nothing_to_swap": _UNTRIED + "the traced call had no ops whose order could be swapped.",
    "swapped": "In {1:,} pairs of uses of shared state, the graph lets either go first ({places}). "
    "loopbench swapped {0:,} of them and saw no difference that the order explains. Orders tried: "
    "{tried}.",
    "unrepeatable": "The outcome differed between calls, but not repeatably. It may depend on the "
    "clock or on random numbers, which can hide a race.",
    "stalled": "{0} of the forced orders stalled, as a lock or a queue does not allow them, and so "
    "showed nothing.",
    "serial_raised": "With its ops forced to run in the order of the source, the program raised: "
    "{message}",
    "no_proof": "No proof is possible: {gaps}.",
    "later_branches": "Later iterations can take other branches, and then the ops at {places} may "
    "race. Check more of them with --iterations.",
    "other_branches": "Another call can take other branches or more iterations, and then the ops "
    "at {places} may race. Check the program with inputs or variable values that make it do so.",
    "unlocked": "Updates at {places} that run at the same instant can overwrite one another, "
    "unless they take a lock or touch different elements.",
    "agreed_unforced": "Calls with nothing forced agreed, which proves nothing.",
    "nothing_outside": "The script takes nothing from a clock, a file or the network that changes "
    "its result. Its runs agreed in every call, variable and printed line, times aside.",
    "one_call": "The call is given the same inputs, variables and seeds. To check those too, give "
    "`check` the whole script.",
    "left_out": "The call {places} was left out: {message}",
    "further_traces": "{places} was traced {0:,} times, and only its first graphs were checked.",
    "further_calls": "Only the first {0} of the program's graphs were checked.",
    "stopped": "The script was stopped before its end, so what it does later is unknown. To watch "
    "all of it, give it arguments that make it shorter, or add --to-end.",
    "unfinished": "The script did not finish ({message}), so what it does later is unknown.",
    "not_rerun": "The script could not be run again, so no two runs were compared: {message}",
    "refused": "The runs were refused something, such as the network, and went on without it. If "
    "it is safe to repeat the script's requests, add --allow-network.",
    "unseeded_draw": "A generator with no seed is used at {places}, though no result showed it.",
    "changing_seed": "The seed at {places} differs between runs, though no result showed it.",
    "hidden_prints": "The script replaces sys.stdout, so what it prints was not compared.",
    "read_ahead": "A dataset reads a variable at {places} that the script changes, and may do so "
    "ahead of the change.",
    "ordered_set": "A set is taken in order at {places}. For strings, that order changes.",
    "threaded_op": "The result of the eager op at {places} can depend on its threads.",
    "python_threads": "Several Python threads call TensorFlow, and only one was compared.",
    "unproved_pipeline": "The input pipeline at {places} was not shown to repeat.",
    "message": "{message}",
}


def covered(check: Check) -> str:
    """What the verdict is for."""
    calls, runs = len(check.calls), check.runs
    pipelines = [counted(len(check.pipelines), "input pipeline")] * bool(check.pipelines)
    if runs:
        how_far = f"its first {counted(runs.calls, 'call')}" if runs.stopped else "the whole script"
        compared = [f"{runs.runs} runs of {how_far}"] * (runs.runs > 1)
        graphs = [f"the order of ops in {counted(calls, 'graph')}"] * bool(calls)
        return listed([*compared, *graphs, *pipelines]) or "nothing"
    p = check.parallel_iterations
    setting = f"parallel_iterations={p}" if p else "its own parallel_iterations"
    which = f"its call {check.call}" if check.call else "one call"
    ops = f"the order of ops in {which if calls == 1 else f'{calls} calls'} at {setting}"
    return listed([*[ops] * bool(calls), *pipelines])


def reason(check: Check) -> str:
    if check.runs and check.runs.causes:
        return " ".join([script_words.parting(check.runs), check.runs.causes[0].why])
    said = [ground(fact, check) for fact in (*check.grounds, *check.doubts)]
    if check.runs and check.verdict == "mismatched":
        said = [_symptoms(check)]
    elif check.runs and not said:
        said = [AGREE]
    return " ".join(said)


def _unforced(found: Unforced) -> str:
    size = ""
    if found.gap.largest:
        size = f", by {found.gap.largest:.3g} in a value of {found.gap.beside:.3g}"
    rounding = " That is only rounding." if found.gap.tolerated else ""
    return f"Two calls from the same state gave different results{size}.{rounding}"


def _stray(found: FirstDifference) -> str:
    said = f"The runs differ in {script_words.difference(found)}"
    if found.may_be_harmless:
        return (
            f"{said}, and in no tensor. Unless that is a time or the like, it comes from outside."
        )
    return f"{said}, but in no result that loopbench sees."


def ground(fact: Ground, check: Check) -> str:
    if fact.kind == "unforced" and check.unforced:
        return _unforced(check.unforced)
    if fact.kind == "stray_difference" and check.first_difference:
        return _stray(check.first_difference)
    if fact.kind == "symptoms":
        return _symptoms(check)
    if fact.kind == "shortened":
        return _shortened(check, *fact.numbers)
    if fact.kind == "eager_unrecorded":
        why = eager_reach(fact.places).why
        return f"{_UNTRIED}{why}. Only graph calls are recorded, so there is no order to force."
    return _GROUNDS[fact.kind].format(
        *fact.numbers,
        places=fact.places,
        message=fact.message,
        tried=check.orders_tried,
        gaps=first_few((op.reason for op in check.unvouched), _MOST_GAPS, "; "),
    )


def _symptoms(check: Check) -> str:
    decided = next(pipeline for pipeline in check.pipelines if pipeline.verdict == check.verdict)
    if not decided.result:
        return str(decided.error)
    causes = (cause.why for cause in decided.causes[:1])
    return " ".join([*symptom_sentences([({}, decided.result)]), *causes])


def _shortened(check: Check, most: int) -> str:
    said = (
        f"Orders were forced on a copy whose loops stop after {check.iterations:,} iterations, out "
        f"of up to {most:,}"
    )
    endings = {
        "varies": ", and the results are that copy's.",
        "not_seen": "; raise --iterations to check more.",
    }
    return said + endings.get(check.of_loops or check.verdict, ".")


def fix(race: RaceFinding) -> str:
    edit = _edit(race)
    if race.overlapping:
        edit = f"Make each update under a lock. Or: {edit}"
    if race.also_at_one:
        return f"{edit} Setting parallel_iterations=1 does not cure it."
    return (
        f"{edit} Setting parallel_iterations=1 also cures it, but then iterations cannot overlap."
    )


def _edit(race: RaceFinding) -> str:
    if race.rounding_only:
        return (
            "Floating-point sums depend on the order of their terms. If the last digits matter, "
            "carry the sum as a loop variable, or collect the terms and add them after the loop."
        )
    if race.state == "random stream":
        return (
            "A seed fixes the numbers, but they go to whichever iteration asks first. Use "
            f"{listed(race.culprits.stateless)} with a seed for each iteration, as in seed=[seed, "
            "i]; in a tf.map_fn, map over (elements, tf.range(n)) to get i, and give it "
            "fn_output_signature. The iterations still overlap, so that costs no speed."
        )
    if race.state in ("queue", "iterator"):
        return (
            f"The {race.state} serves whichever op comes first. Read the elements before the loop "
            "and index them inside it, or order the ops with tf.control_dependencies."
        )
    if race.state == "tensor array":
        return (
            "The reads and writes of a TF1 TensorArray are ordered only by its `flow` tensor. Use "
            "the array that each write returns, or turn on control flow v2, whose arrays are plain "
            "values."
        )
    if race.state == "lock":
        return (
            "The lock stops the ops from running at once, but lets in whichever comes first. Carry "
            "the value as a loop variable, or order the ops with tf.control_dependencies."
        )
    if race.state == "Python state" and race.culprits.callback:
        carry = (
            "The Python code keeps state between calls. Pass that state in and out as a loop "
            "variable"
        )
        if race.culprits.wrongly_pure:
            return f"{carry}, or drop stateful=False, which says that it has none."
        return f"{carry}."
    if race.also_at_one:
        return (
            "Build the later op under tf.control_dependencies on the earlier one, and read a "
            "variable there with read_value()."
        )
    return (
        "Carry the value as a loop variable and store it after the loop, or make the loop's "
        "counter wait for the write with tf.control_dependencies."
    )
