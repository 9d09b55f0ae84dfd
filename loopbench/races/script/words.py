"""The sentences on a script's runs: where they part, why, and what the diff does."""

from __future__ import annotations

import os.path
import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING

from loopbench.graph.effects import op_has
from loopbench.thresholds import LIKELY_GAIN
from loopbench.wording import clipped, listed, seconds

if TYPE_CHECKING:
    from loopbench.races.script.answer import Finding, ScriptRuns, StepCost
    from loopbench.races.script.parting import FirstDifference

_SHOWN, _BEFORE = 40, 16  # characters of a printed line, and of those that both runs share
_DETERMINISM = "tf.config.experimental.enable_op_determinism()"
# For each generator: its name, and how to seed it.
_GENERATORS = {
    "python": ("Python's generator", "Call random.seed(N) first."),
    "python_own": ("This random.Random", "Give it a seed."),
    "numpy": ("NumPy's global generator", "Call np.random.seed(N) first."),
    "numpy_own": ("This NumPy generator", "Give it a seed, as in np.random.default_rng(N)."),
    "tensorflow": ("TensorFlow's global generator", "Call tf.random.set_seed(N) first."),
    "tensorflow_own": ("This tf.random.Generator", "Make it with from_seed(N)."),
    "keras": ("Keras's generator", "Call keras.utils.set_random_seed(N) first."),
}
_WHY = {
    "xla": "XLA compiles this random op, and ignores TensorFlow's seed.",
    "seed": "The seed that this line gives differs from run to run.",
    "race": "Ops that share {state} run here in no fixed order.",
    "loop": "The iterations of this loop overlap, and the order in which they get here changes.",
    "first_ready": "This Merge has two live inputs, and forwards whichever is ready first.",
    "read_ahead": "A dataset reads a variable here that the script changes. tf.data runs ahead on "
    "its own threads, so it may read before the change or after it.",
    "dataset": "tf.data runs {op} on its own threads, in an order that changes.",
    "threads": "{op} works on several threads, so the order of its sums or writes changes.",
    "buffers": "{op} sums three or more floats, starting with whichever input's memory is free. "
    "That depends on the schedule, and changes the rounding.",
    "set": "This line takes the elements of a set in order. For strings, Python changes that "
    "order in each run.",
    "hash": "The result follows the hashes of strings, which Python changes in each run. Before "
    "this line, the script takes a set in order or calls hash().",
    "outside": "No seed, set or race that loopbench knows of explains it. So a value comes from "
    "outside: the clock, a file, the network or the like.",
}
_FIX = {
    "xla": "Draw from a tf.random.Generator that has a seed, or use a stateless op.",
    "seed": "Use a fixed seed, or print this one so that you can repeat a run.",
    "race": "Set parallel_iterations=1 on the loops around it, or order the ops with "
    "tf.control_dependencies.",
    "loop": "Set parallel_iterations=1 on the loop.",
    "first_ready": "Choose between the inputs with tf.cond.",
    "read_ahead": "Use the variable in the step, and not in the dataset.",
    "dataset": f"Call {_DETERMINISM}, or give the dataset no state and keep its order.",
    "threads": "Call tf.config.threading.set_intra_op_parallelism_threads(1) first.",
    "buffers": "If the last digits matter, use tf.reduce_sum(tf.stack(terms), 0). TensorFlow also "
    "makes an AddN of a + b + c, and of the gradients of a value that is used three times.",
    "set": "Sort it.",
    "hash": "Sort the set and use hashlib, or run with PYTHONHASHSEED=0.",
    "outside": "Trace that value back from this line, and fix it or pass it in.",
}


def why(finding: Finding) -> str:
    if finding.of_pipeline:
        return finding.of_pipeline.why
    if not finding.generator:
        state = f"one {finding.state}" if finding.state not in (None, "Python state") else "state"
        return _WHY[finding.kind].format(op=finding.op or "An op of this call", state=state)
    said = f"{_GENERATORS[finding.generator][0]} has no seed"
    if finding.generator.endswith("_own"):
        return f"{said}. It is an object of its own, which no global seed reaches."
    said += ", and this line is the first to draw from it." if finding.source else "."
    if finding.generator == "keras":
        said += " Keras takes its seeds from Python's `random`, not from TensorFlow or NumPy."
    return said


def fix(finding: Finding) -> str:
    if finding.of_pipeline:
        return finding.of_pipeline.fix
    if finding.kind == "threads" and op_has(finding.op or "", "determinable"):
        return f"Call {_DETERMINISM} first."
    if not finding.generator:
        return _FIX[finding.kind]
    if finding.generator.endswith("_own") and not finding.is_cured:
        return "Make the generator once, with a seed, and use it wherever this line would."
    return _GENERATORS[finding.generator][1]


def difference(found: FirstDifference) -> str:
    """A phrase that follows "differ in"."""
    at = f" at {found.source}" if found.source else ""
    call = f"call {found.number:,} of {found.call or 'a graph'}{at}" if found.number else "a call"
    if found.call == "gradient":
        call = f"gradient {found.number:,}{at}"
    argument = f"the argument `{found.name}`" if found.name else "a captured tensor"
    said = {
        "weight": f"the starting value of the variable {found.name}",
        "variable": f"the variable {found.name}" + (f", after {call}" if found.number else ""),
        "input": f"{argument} of {call}",
        "element": f"element {found.number or 0:,} of the dataset that is read{at}",
        "output": call
        if found.call == "gradient"
        else f"the output of {call}, from equal arguments",
        "error": f"whether {call if found.number else 'the script'} raises",
        "calls": f"which calls they make, from {call} on"
        if found.number
        else "how many calls they make",
        "printed": f"what is printed{at}",
        "file": f"what is written to {found.name}",
    }[found.what]
    return said + _how_much(found)


def _how_much(found: FirstDifference) -> str:
    if found.rounding_only:
        return f" (only by rounding{f': {size(found)}' if found.size else ''})"
    match found.values:
        case (str(first), str(second)):
            start = max(0, len(os.path.commonprefix([first, second])) - _BEFORE)
            texts = [clipped("…" * bool(start) + text[start:], _SHOWN) for text in (first, second)]
            return f" ({texts[0]!r} against {texts[1]!r})"
        case (first, second):
            digits = next((n for n in (7, 12) if f"{first:.{n}g}" != f"{second:.{n}g}"), 17)
            return f" ({first:.{digits}g} against {second:.{digits}g})"
    return ""


def size(found: FirstDifference) -> str:
    return f"about {found.size:.1g} in values of about {found.beside:.2g}"


def parting(runs: ScriptRuns) -> str:
    first, last = runs.first_difference, runs.last_difference
    if not first:
        return "The runs agreed by chance, as the order of ops can still change the result."
    said = f"The runs first differ in {difference(first)}."
    if first.rounding_only and last and last.moment > first.moment:
        said += " It stays rounding." if last.rounding_only else f" It grows to {size(last)}."
    return said


def outcome(runs: ScriptRuns) -> str:
    """What the diff was seen to do."""
    stretch = " as far as they were watched" if runs.stopped else ""
    if runs.remaining and runs.remaining.may_be_harmless:
        said = f"With this diff the runs differ only in {difference(runs.remaining)}."
    elif runs.remaining:
        said = f"With this diff the runs still differ, in {difference(runs.remaining)}."
    elif runs.confirmed:
        said = f"Confirmed: with this diff, two more runs agree bit for bit{stretch}."
    elif runs.open_races and all(found.is_cured for found in runs.causes):
        return _left_open(runs.open_races)
    else:
        said = "With this diff two more runs agree, but it does not cure every cause above."
    if all(_costs_nothing(found) for found in runs.causes if found.is_cured):
        return f"{said} Such an edit costs no speed."
    return f"{said} {_cost(runs.step_s)}" if runs.step_s else said


def _left_open(races: Sequence[Finding]) -> str:
    places = listed(dict.fromkeys(str(race.source or "an unknown line") for race in races))
    fixes = " ".join(dict.fromkeys(race.fix for race in races))
    return (
        "Not confirmed: with this diff the runs agreed, but that may be luck, since ops at "
        f"{places} can still race. {fixes}"
    )


def _costs_nothing(finding: Finding) -> bool:
    """TensorFlow's global seed, which Keras sets too, makes eager random ops slower."""
    is_seed = finding.generator not in (None, "tensorflow", "keras")
    return is_seed or finding.kind in ("seed", "set")


def _cost(cost: StepCost) -> str:
    """Two runs of each are too few for an interval, so both times are given."""
    patched, written = (" and ".join(map(seconds, sorted(s))) for s in (cost.patched, cost.written))
    said = f"Their steps took {patched}, against {written} as written"
    if min(cost.patched) > LIKELY_GAIN * max(cost.written):
        ratio = statistics.fmean(cost.patched) / statistics.fmean(cost.written)
        return f"{said}: about {ratio:,.1f} times as long."
    return f"{said}."
