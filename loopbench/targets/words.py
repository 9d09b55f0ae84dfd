"""What is said of a recording: how its program ended, and which call is measured, how well."""

import shlex
from dataclasses import fields
from typing import assert_never

from loopbench.protocol import notes
from loopbench.protocol.recording import (
    CallSummary,
    ChosenCall,
    DescribedCall,
    RecordedCall,
    RecordedPipeline,
    Recording,
)
from loopbench.wording import counted, first_few, listed, seconds

PRIVATE = (
    "A recording holds the program's data and weights, and measuring it runs the program's Python "
    "callbacks. Share it, and trust it, as you would the script and its data."
)
ACCOUNTED = "`loopbench explain` can still say where its time went."
_MOST_PLACES = 3


def placed(call: RecordedCall | RecordedPipeline | CallSummary | notes.NamedPlace) -> str:
    return f"{call.name} at {call.source}" if call.source else call.name


def described(call: ChosenCall | None) -> DescribedCall | None:
    if call is None:
        return None
    summary = {field.name: getattr(call, field.name) for field in fields(CallSummary)}
    return DescribedCall(**summary, notes=tuple(map(spoken, call.notes)))


def spoken(note: notes.Note) -> str:
    match note:
        case notes.MadeUpInputs(inputs=inputs):
            said = listed(f"{made.name} ({made.dtype} {list(made.shape)})" for made in inputs)
            return (
                f"loopbench made up the input {said} from the signature. If the work depends on "
                f"the size or the values, give real ones with --input {inputs[0].name}=FILE.npy."
            )
        case notes.CalledAsGraph():
            return (
                f"{note.model} is called as a graph, as model.predict calls it. Called directly, "
                "it runs eagerly, and parallel_iterations has no effect."
            )
        case notes.TooManyCalls():
            kind = "with loops" if note.with_loops else "without loops"
            return f"Only the first {note.recorded} different calls {kind} were recorded."
        case notes.ManyTraces():
            return (
                f"{note.call} was retraced {note.traces:,} times, for new shapes or Python "
                "values. Pass tensors, or give it an input_signature."
            )
        case notes.IteratorRestarts():
            return (
                "The position of an iterator could not be saved, so each replay reads its dataset "
                "from the beginning."
            )
        case notes.BatchKept():
            return (
                "The batch that the call took from its input pipeline is saved with it, so a "
                "repeat does not wait for input."
            )
        case notes.WroteFiles():
            return f"{note.program} wrote files. Your own are untouched; --to-end runs it for real."
        case notes.StoppedEarly():
            real = " Its `finally` blocks ran on your real files." if note.in_place else ""
            return (
                f"loopbench stopped {note.program} after {seconds(note.seconds)}, as it was only "
                f"repeating itself.{real} To let it finish, add --to-end."
            )
        case notes.Unfinished():
            return f"{note.program} {_how_it_ended(note)}. What it had called by then is recorded."
        case notes.Repeated(call=call):
            how_often = "once" if note.count == 1 else counted(note.count, "time")
            at = f" at {call.source}" if call.source else ""
            made = f"This is for the call `{call.name}`{at}, which was made {how_often}."
            return f"{made} {_faithfulness(note)}"
        case notes.UnlikeLaterCalls():
            return (
                f"The recorded call takes {seconds(note.seconds)}, and the program's later ones "
                f"took about {seconds(note.later_s)}. Unless the machine was busy, its calls "
                "differ; record a typical one with `with loopbench.record()`."
            )
        case notes.OtherDevice():
            return (
                f"The call ran on a {note.device}. loopbench measures it on the CPU, so its times "
                "and its advice hold for the CPU only."
            )
        case notes.OtherTensorFlow():
            return f"It was recorded with TensorFlow {note.recorded}; this is {note.here}."
        case notes.OtherCalls():
            lead = "" if note.asked else "That call spends the most time in loops. "
            others = listed(map(placed, note.calls))
            return f"{lead}Other calls with loops: {others}. Pick one with --call NAME."
        case notes.LoopsAside():
            return (
                f"For the graph loops in {listed(map(placed, note.calls))}, add --call "
                f"{shlex.quote(note.calls[0].name)}."
            )
        case notes.EagerLoops():
            return (
                f"Eager loops, which ignore parallel_iterations, took {seconds(note.seconds)} at "
                f"{listed(note.sources)}."
            )
        case notes.PipelineChosen():
            at = f" at {note.source.with_caller}" if note.source else ""
            lead = "This is for" if note.asked else "The program ran no graph loop, so this is for"
            return f"{lead} its input pipeline{at}."
        case notes.OtherPipelines():
            others = listed(map(placed, note.pipelines))
            return f"It has other pipelines: {others}. Pick one with --call NAME."
        case notes.UnsetVariables():
            return (
                f"The program set {listed(note.names)} in its environment, and a recording does "
                "not hold such values. Set them for the `loopbench` command."
            )
        case notes.EarlierNote():
            return note.text
    assert_never(note)


def _how_it_ended(note: notes.Unfinished) -> str:
    if note.ended == "interrupted":
        return "was interrupted"
    if note.ended == "cut":
        return "ended abruptly, so the counts may be low"
    return f"did not finish ({note.error})"


def _faithfulness(note: notes.Repeated) -> str:
    if note.reproduced == "identical":
        return "When loopbench repeats that call, it gives the program's own result, bit for bit."
    if note.reproduced == "rounding":
        return "When loopbench repeats that call, it gives the program's result, but for rounding."
    lead = "When loopbench repeats that call, it does not give the program's own result"
    if note.unsteady:
        return (
            f"{lead}. These ops can differ from call to call, as they are random, keep state or "
            f"can race: {first_few(note.unsteady, _MOST_PLACES)}."
        )
    if note.device != "CPU":
        return f"{lead}, which a {note.device} computed."
    return (
        f"{lead}. Unless `loopbench check` finds a race, the recording has lost something, and "
        "the figures may not describe the program."
    )


def no_loop(recording: Recording) -> str:
    said = _why_no_loop(recording)
    if any(found.run_by == "call" for found in recording.prints or ()):
        said += " For the order of its prints, give the script to `loopbench orders`."
    return said + _on_pipeline(recording)


def nothing_to_order(recording: Recording) -> str:
    """For a program of which no recorded call has a loop or a print."""
    name = recording.program
    prints = [found for found in recording.prints or () if found.run_by != "unlisted"]
    if any(found.run_by == "call" for found in prints) or recording.prints is None:
        return (
            f"This recording of {name} keeps no call with a loop. For the order of its prints, "
            "name the script itself."
        )
    if prints:
        places = listed(dict.fromkeys(str(found.source) for found in prints if found.source))
        return (
            f"{name} prints only in an input pipeline or a Python callback, at "
            f"{places or 'no line of its own'}, and loopbench does not count the orders of those. "
            "A map with num_parallel_calls can print in any order, even with deterministic=True."
            f"{_on_pipeline(recording)}"
        )
    if recording.ended in ("cut", "interrupted", "stopped") or not recording.graph_calls:
        return no_loop(recording)
    unrun = f" It builds a loop at {recording.built_loop}, and no call ran it."
    return (
        f"{name} made {counted(recording.graph_calls, 'graph call')}, and none has a loop or a "
        "print, so there is nothing to put in order. A Session runs a print only if something "
        f"that is fetched needs it.{unrun if recording.built_loop else ''}{_on_pipeline(recording)}"
    )


def failed_before_printing(recording: Recording) -> str:
    return (
        f"{recording.program} failed before it finished a graph call with a loop or a print: "
        f"{recording.error}\nFix that first: the script must run under plain `python`."
    )


def _on_pipeline(recording: Recording) -> str:
    if not recording.pipelines:
        return ""
    source = recording.pipelines[0].source
    return f" For its input pipeline{f' at {source}' if source else ''}, use `loopbench check`."


def _why_no_loop(recording: Recording) -> str:
    name = recording.program
    if recording.ended in ("cut", "interrupted"):
        return f"{name} was cut short before it ran a graph loop. Record it again, to its end."
    if recording.ended == "stopped":
        return (
            f"{name} ran no graph loop in {seconds(recording.seconds)} and "
            f"{counted(recording.graph_calls, 'graph call')}, so loopbench stopped it. If the loop "
            "comes later, add --to-end."
        )
    if recording.tensorflow is None:
        return (
            f"{name} never imported TensorFlow, so it ran no graph loop. Name the script that "
            "runs the loop, with the arguments that make it do so after `--`."
        )
    if recording.built_loop:
        return (
            f"{name} builds a graph loop at {recording.built_loop}, and no tf.function call or "
            "Session.run ran it. Call it on real inputs in the program. If it is inside a "
            "dataset's map, call that function once by itself, under tf.function."
        )
    if recording.graph_calls:
        return (
            f"{name} made {counted(recording.graph_calls, 'graph call')}, and none has a loop, so "
            "parallel_iterations has nothing to act on. A vectorised loop is no longer one, and "
            "needs nothing more. A Python loop over range() or a list is unrolled; for a graph "
            "loop, iterate over tf.range() or use tf.map_fn."
        )
    return (
        f"{name} ran no graph loop: it called no tf.function and no Session.run. A loop outside "
        "those is plain Python; move it into a @tf.function, over tf.range(). If the file only "
        "defines functions, name one, as in file.py:function."
    )


def eager_only(call: RecordedCall) -> str:
    loop = f"The loop at {call.source}" if call.source else "The loop"
    return (
        f"{loop} runs eagerly, so it is plain Python and ignores parallel_iterations. There is "
        "nothing to measure until the function around it is decorated with @tf.function."
    )
