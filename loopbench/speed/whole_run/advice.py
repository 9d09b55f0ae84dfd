"""What is said of each kind of drag: what it costs, what to change, and why."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, assert_never

from loopbench.protocol.journal import Change, Frame, PartKind
from loopbench.protocol.script_edits import ON_BATCH
from loopbench.speed.whole_run import drags
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.thresholds import MOSTLY
from loopbench.wording import counted, listed, seconds

PARTS: dict[PartKind, str] = {
    "setup": "set-up",
    "tracing": "tracing",
    "compiling": "XLA compiling",
    "input": "waiting for input",
    "graph": "graph calls",
    "eager": "eager ops",
    "python": "other Python",
}
_CACHE = "If every epoch reads the same data and it fits in memory, add .cache() after it."
_MOST_SHAPES = 3


class Said(NamedTuple):
    cost: str  # completes "99% of that is ..."
    action: str  # one sentence, with the line
    reason: str
    advice: str


def percent(share: float) -> str:
    return f"{min(share, 0.99):.0%}"


def said_of(run: WholeRun, drag: drags.AnyDrag) -> Said:
    at = f" at {drag.source}" if drag.source else ""
    match drag:
        case drags.Retraces():
            return _retraces(drag, at)
        case drags.Unrolling():
            return _unrolling(drag, at)
        case drags.GraphGrowth():
            return Said(
                "building graphs",
                f"Build the op{at} once, before the loop.",
                f"That line adds {counted(drag.ops, 'op')} to the graph between two runs, and did "
                f"so {counted(drag.times, 'time')}. Each time the Session takes in the larger "
                "graph and optimises it anew, so the steps grow ever slower.",
                "Make the op once, with a tf.placeholder for any value that changes, and feed that "
                "value in each step. Then call finalize() on the graph, and any line that still "
                "adds an op will raise.",
            )
        case drags.CallOverhead():
            return _call_overhead(drag, at)
        case drags.InputWait():
            return _input_wait(drag, at)
        case drags.EagerWork():
            return _eager(drag, at)
        case drags.OwnPython():
            return Said(
                "your own Python",
                f"Speed up the code{at}.",
                f"That line takes {seconds(run.costs.in_a_step(drag.line_s))} a step outside "
                "TensorFlow, so no setting of TensorFlow changes it.",
                "Do that work less often, on whole arrays at once, or in another thread.",
            )
    assert_never(drag)


# Building graphs


def _retraces(drag: drags.Retraces, at: str) -> Said:
    name = "Keras's step" if drag.is_keras else _function_name(drag.function)
    did = "compiled" if drag.only_compiles else "traced"
    subject = name[0].upper() + name[1:]
    often = f"{subject} was {did} {drag.traces:,} times in {counted(drag.calls, 'call')}, because"
    cost = "tracing and compiling" if drag.is_compiled else "tracing"
    if drag.is_session:
        return Said(
            "building graphs",
            f"Make the Session that runs{at} once, before the loop.",
            f"A new Session took in and optimised its graph {drag.traces:,} times.",
            "Build the graph and its Session once, and feed what changes through a tf.placeholder.",
        )
    if not (change := drag.change):
        return _remade(drag, at, often, cost)
    if change.how == "size":
        return Said(
            cost,
            f"Keep the sizes inside {name}, which is called{at}, to a few fixed ones.",
            f"{often} a size inside it changes: one that the value of a tensor sets, or that of a "
            "batch which it takes from an iterator.",
            "XLA compiles a program for each size. Pad to one size, or to a few, and mask the "
            "padding. Or pass jit_compile=False.",
        )
    given = _given(drag.call, change)
    argument = f"`{change.argument}`" if change.argument and not drag.is_keras else "its input"
    if change.how == "value":
        is_number = change.type_name in ("int", "float", "bool", "str")
        how = f"tf.constant({given})" if given and is_number else "a tf.Tensor or a tf.Variable"
        return Said(
            cost,
            f"Pass {argument} as a tensor{at}.",
            f"{often} {argument} is a Python {change.type_name} that changes.",
            f"Pass {how}, so that one graph serves every value.",
        )
    if change.how == "shape":
        shapes = ", ".join(str(list(shape)) for shape in change.shapes[:_MOST_SHAPES])
        why = f"{often} the shape of {argument} changes: {shapes} and so on."
        if drag.is_compiled or drag.is_keras:
            who = "XLA compiles a program" if drag.is_compiled else "Keras traces a graph"
            advice = f"{who} for each shape. Pad to one size, or to a few, and mask the padding."
            return Said(cost, f"Pad {argument} to a few fixed sizes{at}.", why, advice)
        spec = f"tf.TensorSpec({relaxed(change.shapes)}, tf.{change.type_name})"
        advice = (
            f"Give its tf.function an input_signature with {spec} for {argument}, or pass "
            "reduce_retracing=True."
        )
        return Said(cost, f"Let {name}, which is called{at}, take any shape.", why, advice)
    kinds = {
        "object": (
            f"is a new {change.type_name} each time, and a graph is tied to the very object",
            "Pass the tensors that it holds, or make the object once and keep what changes in a "
            "tf.Variable.",
        ),
        "structure": (
            "changes its length, its keys or its type",
            "Stack its parts into one tensor, and give the function an input_signature.",
        ),
        "dtype": ("changes its dtype", "Cast it to one dtype before the call."),
    }
    why, advice = kinds[change.how]
    return Said(
        cost, f"Pass tensors in place of {argument}{at}.", f"{often} {argument} {why}.", advice
    )


def _remade(drag: drags.Retraces, at: str, often: str, cost: str) -> Said:
    if drag.is_keras or drag.new_variables:
        return Said(
            cost,
            f"Build and compile the model that is used{at} once, before the loop.",
            f"{often} each is a new function, with no trace of its own yet.",
            "Keep one model. To start afresh, use set_weights(); to change a number such as the "
            "learning rate, assign to its variable.",
        )
    return Said(
        cost,
        f"Make the function{at} once, before the loop.",
        f"{often} it is made again each time, and a new function has none of the old one's traces.",
        "Move its definition out of the code that repeats, and pass what it used from there as "
        "tensor arguments.",
    )


def _function_name(traced: str) -> str:
    name = traced.removeprefix("Dataset_map_").strip("<>")
    return "the lambda" if name == "lambda" else f"`{name}`"


def _given(call: Frame | None, change: Change) -> str | None:
    """The caller's own words for the argument."""
    with contextlib.suppress(SyntaxError, ValueError, IndexError):
        node = ast.parse(call.expression if call else "", mode="eval").body
        if isinstance(node, ast.Call) and change.argument.isidentifier():
            named = (given.value for given in node.keywords if given.arg == change.argument)
            is_plain = not any(isinstance(given, ast.Starred) for given in node.args)
            found = next(named, None) or (node.args[change.position] if is_plain else None)
            return ast.unparse(found) if found else None
    return None


def relaxed(shapes: Sequence[tuple[int | None, ...]]) -> list[int | None] | None:
    if len(set(map(len, shapes))) > 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]


def _unrolling(drag: drags.Unrolling, at: str) -> Said:
    found = drag.unrolled
    header = found.loop.header.text
    keep = "If it appends to a list, write to a tf.TensorArray instead."
    if drag.is_session:
        advice = f"Write it as a tf.while_loop or a tf.scan. {keep}"
    elif header.startswith("for ") and " in range(" in header:
        advice = f"Write `{header.replace(' in range(', ' in tf.range(').rstrip(':')}`. {keep}"
    else:
        advice = f"Write it as a `for` over tf.range() or over a tensor, or as a tf.scan. {keep}"
    return Said(
        "building one large graph",
        f"Make the loop{at} a graph loop.",
        f"That loop runs in Python while the graph is built, so the graph holds "
        f"{found.iterations:,} copies of its body: {counted(found.ops, 'op')}, which take "
        f"{seconds(drag.cost_s)} to build and optimise.",
        advice,
    )


# Driving them


def _call_overhead(drag: drags.CallOverhead, at: str) -> Said:
    model, found, _ = (drag.call.expression if drag.call else "").partition(f".{drag.method}(")
    model, quicker = model if found else "model", ON_BATCH.get(drag.method, drag.method)
    batches = f"{round(drag.batches)} batches" if round(drag.batches) > 1 else "one batch"
    advice = f"Call {model}.{quicker}() with the same arrays. It runs the same graph, directly."
    if round(drag.batches) > 1 and drag.method == "fit":
        advice = f"Call {model}.{quicker}() on each batch. It runs the same graph, directly."
    if drag.method == "predict":
        advice += " If the rows do not depend on one another, predict them all in one call."
    return Said(
        f"the overhead of `{drag.method}`",
        f"Use `{quicker}`{at}.",
        f"`{drag.method}` was called {drag.calls:,} times, on {batches} each. A call takes "
        f"{seconds(drag.call_s)}, of which the model runs for {seconds(drag.graph_s)}; the rest "
        "sets up a dataset, an iterator and callbacks.",
        advice,
    )


def _input_wait(drag: drags.InputWait, at: str) -> Said:
    stage, python = drag.stage, drag.python
    name = f"`{python.function}`" if python and python.function else "your Python"
    if drag.maker != "dataset":
        is_indexed = python and python.function == "__getitem__"
        advice = (
            "Load batches in the background: wrap it in tf.data.Dataset.from_generator(), and end "
            "that with .prefetch(2). If it is the slower of the two even then, read the rows with "
            ".map(..., num_parallel_calls=16), or load them once."
        )
        if drag.maker == "keras" and is_indexed:
            advice = (
                "Give the PyDataset workers=8, and use_multiprocessing=True if it computes in "
                "Python. If its data fits in memory, load it once."
            )
        why = f"The program waits while {name} makes each batch, most of all at that line."
        return Said(PARTS["input"], f"Speed up {name}{at}.", why, advice)
    inside = f" Its Python is mostly at {python.source}, in {name}." if python else ""
    if drag.pipeline and (suspects := drag.pipeline.suspects):
        named = (f"`{s.name}` at {s.source or 'an unknown line'}" for s in reversed(suspects))
        why = (
            f"The wait is in the stages before the shuffle: {listed(named)}. Which of them is "
            "slow is not known, since tf.data drops their times once the shuffle holds all the "
            f"data.{inside}"
        )
        advice = "Pass num_parallel_calls=tf.data.AUTOTUNE to each map and interleave among them."
        if not drag.pipeline.is_cached:
            advice += " If they give the same data in every epoch, add .cache() before the shuffle."
        return Said(PARTS["input"], f"Speed up the stages before the shuffle{at}.", why, advice)
    if not stage:
        why = f"Each call waits for its next batch.{inside}"
        advice = (
            "Pass num_parallel_calls to its slow map, and end it with .prefetch(2). For a queue, "
            "add threads that fill it."
        )
        return Said(PARTS["input"], f"Speed up the input{at}.", why, advice)
    stages = drag.pipeline.stages if drag.pipeline else [stage]
    share = stage.seconds / (sum(other.seconds for other in stages) or 1)
    width = f", with {stage.parallelism} calls at once" if stage.parallelism > 1 else ""
    why = (
        f"The slowest stage is `{stage.name}`: {seconds(stage.seconds)} for each element that the "
        f"pipeline delivers{width}, or {percent(share)} of its work."
    )
    why += inside if share >= MOSTLY and stage.name not in ("shuffle", "batch") else ""
    advice = " ".join(_for_stage(drag))
    return Said(PARTS["input"], f"Speed up `{stage.name}`{at}.", why, advice)


def _for_stage(drag: drags.InputWait) -> Iterator[str]:
    assert (stage := drag.stage) and (pipeline := drag.pipeline)
    if stage.name == "from_generator":
        yield (
            "Each element passes through Python by itself. Yield whole batches, or use "
            "from_tensor_slices() if the data is in arrays. If the generator waits for something, "
            "yield only keys, and load them in .map(..., num_parallel_calls=16)."
        )
    elif stage.name in ("map", "interleave") and drag.python:
        yield (
            f"If the callback waits, pass num_parallel_calls={max(16, 4 * stage.parallelism)} to "
            f"{stage.name}(). If it computes in Python, it holds the GIL, so use TensorFlow's ops."
        )
    elif stage.name in ("map", "interleave") and stage.parallelism == 1:
        yield f"Pass num_parallel_calls=tf.data.AUTOTUNE to {stage.name}(), or map whole batches."
    elif stage.name == "flat_map":
        yield "Use interleave(..., num_parallel_calls=tf.data.AUTOTUNE) in its place."
    elif stage.name in ("shuffle", "batch", "from_tensor_slices"):
        yield "Its time goes on handling rows one by one. Store the data in batches."
    else:
        yield "Have it do less for each element."
    if not pipeline.is_cached:
        yield _CACHE
    if not any(other.name == "prefetch" for other in pipeline.stages):
        yield "End the pipeline with .prefetch(2)."


def _eager(drag: drags.EagerWork, at: str) -> Said:
    frame = drag.frames[0]
    why = f"The loop at {frame.source} runs eagerly, so its iterations cannot overlap."
    if drag.ops is not None:
        why = (
            f"A step runs about {counted(max(1, round(drag.ops)), 'op')} one at a time from "
            "Python, which costs more than their work."
        )
    if drag.wrap == "switch":
        advice = "Delete that setting, or keep it for debugging only."
        return Said(PARTS["eager"], f"Turn off eager execution{at}.", why, advice)
    if drag.wrap == "expression":
        if "map_fn(" in frame.expression or "while_loop(" in frame.expression:
            why += " Outside a graph the loop is plain Python, and ignores parallel_iterations."
        code = frame.expression or frame.source.text
        advice = (
            f"Move `{code}` into a function of the tensors that it uses. Decorate that with "
            "@tf.function, and define it once, outside any loop. If their shapes change, give it "
            "an input_signature."
        )
        action = f"Wrap `{code.partition('(')[0]}(…)`{at} in a tf.function."
        return Said(PARTS["eager"], action, why, advice)
    if drag.wrap == "whole_loop":
        advice = (
            "Move the whole loop into a function with @tf.function, and loop over tf.range(), a "
            "tensor or a dataset. One step is too small to be worth a graph call of its own."
        )
        return Said(PARTS["eager"], f"Wrap the loop{at} in a tf.function.", why, advice)
    if drag.wrap == "loop":
        last = f" (to line {frame.loop.last_line})" if frame.loop else ""
        advice = (
            f"Move the TensorFlow lines of that loop's body{last} into a function with "
            "@tf.function. Pass it tensors, and leave printing and .numpy() in the loop."
        )
        return Said(PARTS["eager"], f"Wrap the body of the loop{at} in a tf.function.", why, advice)
    names = listed(f"`{one.function}` at {one.definition}" for one in drag.frames)
    definitions = listed(f"`def {one.function}`" for one in drag.frames)
    advice = f"Put @tf.function above {definitions}. Pass tensors or arrays, and no Python numbers."
    if frame.loop and frame.loop.counts:
        advice += f" If the loop at {frame.loop.header} is long, run it over tf.range()."
    for line in filter(None, (one.needs_values for one in drag.frames)):
        advice += f" First move line {line.line} out: in a graph, it would fail or run only once."
    return Said(PARTS["eager"], f"Decorate {names} with @tf.function.", why, advice)
