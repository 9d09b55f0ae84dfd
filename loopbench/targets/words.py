"""What is said of a recording: how its program ended, and which call is measured, how well."""

from collections.abc import Iterator, Sequence

from loopbench.protocol.evidence import Called
from loopbench.protocol.recording import ChosenCall, RecordedCall, RecordedPipeline, Recording
from loopbench.thresholds import COPY_SLACK_S, UNLIKE_CALLS
from loopbench.wording import counted, first_few, listed, seconds

PRIVATE = (
    "A recording holds the program's data and weights, and measuring it runs the program's Python "
    "callbacks. Share it, and trust it, as you would the script and its data."
)
_MOST_PLACES = 3


def placed(call: RecordedCall | RecordedPipeline | ChosenCall) -> str:
    return f"{call.name} at {call.source}" if call.source else call.name


def ending(recording: Recording) -> Iterator[str]:
    name, kept = recording.program, "What it had called by then is recorded."
    if recording.wrote:
        yield f"{name} wrote files. Your own are untouched; --to-end runs it for real."
    if recording.ended == "stopped":
        real = " Its `finally` blocks ran on your real files." if recording.in_place else ""
        yield (
            f"loopbench stopped {name} between two calls, after {seconds(recording.seconds)}, as "
            f"it was making no new kind of call.{real} To let it finish, add --to-end."
        )
    elif recording.ended == "interrupted":
        yield f"{name} was interrupted. {kept}"
    elif recording.ended == "cut":
        yield f"{name} ended abruptly, so the counts may be low. {kept}"
    elif recording.error:
        yield f"{name} did not finish ({recording.error}). {kept}"


def unset(variables: Sequence[str]) -> str | None:
    if not variables:
        return None
    return (
        f"The program set {listed(variables)} in its environment, and a recording does not hold "
        "such values. Set them for the `loopbench` command."
    )


def no_loop(recording: Recording) -> str:
    if not recording.pipelines:
        return _why_no_loop(recording)
    at = recording.pipelines[0].source
    return (
        f"{_why_no_loop(recording)} For its input pipeline{f' at {at}' * bool(at)}, "
        "use `loopbench check`."
    )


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


def chosen(
    recording: Recording,
    call: RecordedCall,
    rehearsed: Called | None,
    tensorflow: str | None,
    asked: bool,
) -> Iterator[str]:
    if rehearsed:
        how_often = "once" if call.count == 1 else counted(call.count, "time")
        at = f" at {call.source}" if call.source else ""
        made = f"This is for the call `{call.name}`{at}, which was made {how_often}."
        yield f"{made} {_faithfulness(call, rehearsed)}"
        yield from _unlike(call, rehearsed)
    if call.device != "CPU":
        yield (
            f"The call ran on a {call.device}. loopbench measures it on the CPU, so its times and "
            "its advice hold for the CPU only."
        )
    if recording.tensorflow != tensorflow:
        yield f"It was recorded with TensorFlow {recording.tensorflow}; this is {tensorflow}."
    yield from (*recording.notes, *call.notes)
    yield from _others([one for one in recording.calls if one is not call], asked)
    yield from ending(recording)


def chosen_pipeline(recording: Recording, pipeline: RecordedPipeline, asked: bool) -> Iterator[str]:
    at = f" at {pipeline.source.with_caller}" if pipeline.source else ""
    lead = "This is for" if asked else "The program ran no graph loop, so this is for"
    yield f"{lead} its input pipeline{at}."
    if others := [placed(one) for one in recording.pipelines if one is not pipeline]:
        yield f"It has other pipelines: {listed(others)}. Pick one with --call NAME."


def _others(calls: Sequence[RecordedCall], asked: bool) -> Iterator[str]:
    if graphs := [placed(call) for call in calls if call.mode != "eager"]:
        lead = (
            "Other calls with loops"
            if asked
            else "That call spends the most time in loops. Other calls with loops"
        )
        yield f"{lead}: {listed(graphs)}. Pick one with --call NAME."
    if eager := [call for call in calls if call.mode == "eager"]:
        yield (
            f"Eager loops, which ignore parallel_iterations, took "
            f"{seconds(sum(call.seconds for call in eager))} at "
            f"{listed(call.source for call in eager)}."
        )


def _faithfulness(call: RecordedCall, rehearsed: Called) -> str:
    if rehearsed.reproduced == "identical":
        return "When loopbench repeats that call, it gives the program's own result, bit for bit."
    if rehearsed.reproduced == "rounding":
        return "When loopbench repeats that call, it gives the program's result, but for rounding."
    lead = "When loopbench repeats that call, it does not give the program's own result"
    if rehearsed.unsteady:
        places = first_few((node.place for node in rehearsed.unsteady), _MOST_PLACES)
        return (
            f"{lead}. These ops can differ from call to call, as they are random, keep state or "
            f"can race: {places}."
        )
    if call.device != "CPU":
        return f"{lead}, which a {call.device} computed."
    return (
        f"{lead}. Unless `loopbench check` finds a race, the recording has lost something, and "
        "the figures may not describe the program."
    )


def _unlike(call: RecordedCall, rehearsed: Called) -> Iterator[str]:
    if call.typical_s and rehearsed.warm and call.device == "CPU":
        quick, slow = sorted((call.typical_s, rehearsed.seconds))
        if slow > UNLIKE_CALLS * quick + 10 * COPY_SLACK_S:
            yield (
                f"The recorded call takes {seconds(rehearsed.seconds)}, and the program's later "
                f"ones took about {seconds(call.typical_s)}. Unless the machine was busy, its "
                "calls differ; record a typical one with `with loopbench.record()`."
            )
