"""Records a function from a file, a SavedModel or a Keras file."""

import contextlib
import inspect
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from loopbench.errors import InputError, LoopbenchError, did_you_mean
from loopbench.protocol.evidence import Recorded
from loopbench.protocol.jobs import RecordJob, Setup
from loopbench.worker.failures import describe
from loopbench.worker.program import loading
from loopbench.worker.program.edited_code import importing_edited
from loopbench.worker.program.session_mode import fetchable
from loopbench.worker.recorder.in_process import record_packed, recording
from loopbench.worker.recorder.invoking import Invocation, is_layer, is_traced, placeholders_behind

_USUAL_SIGNATURE = "serving_default"


def run(setup: Setup, job: RecordJob, root: Path) -> Recorded:
    loading.enter(root)
    if job.live:
        record_packed(Path(job.live).read_bytes(), setup, job)
        return Recorded(kept=True)
    process = os.getpid()
    tf.random.set_seed(setup.seed)
    graph = tf.Graph().as_default() if setup.mode == "session" else contextlib.nullcontext()
    with (
        importing_edited(job.retracing.rewrite if job.retracing else None),
        recording(
            Path(job.out),
            Path(job.private),
            setup.program,
            not job.to_end,
            job.retracing,
            for_account=job.for_account,
            every_graph=job.for_prints,
        ) as recorder,
        graph,
    ):
        recorder.paused = True  # what loading calls is not the program
        if job.model:
            function, recorder.signature = _model(Path(job.model), job.signature)
        else:
            function, recorder.program_file = loading.import_function(setup, root)
            loading.check_params(setup, function, whole=False)
        own_inputs = bool(job.model or job.inputs or is_layer(function))
        if not own_inputs and not _is_complete(function, setup):
            own_inputs = bool(getattr(function, "input_signature", None))
            loading.check_params(setup, function, whole=not own_inputs)
        if is_traced(function) and not (own_inputs or job.always):
            return Recorded(kept=False)
        recorder.paused = False
        invocation = Invocation(recorder, setup.program, setup.mode, setup.seed, job.inputs)
        try:
            returned = invocation.call(function, (), setup.params)
            if fetchable(returned):
                fed = placeholders_behind(fetchable(returned)).values()
                if not (own_inputs or job.always or any(x.op.type == "Placeholder" for x in fed)):
                    return Recorded(kept=False)
                invocation.run_graph(returned)
            elif isinstance(returned, tf.data.Dataset) and not own_inputs:
                return Recorded(kept=False)
        except LoopbenchError:
            raise
        except (Exception, SystemExit) as error:
            if os.getpid() != process:
                raise
            if invocation.given and not recorder.has_saved:
                raise invocation.blame_inputs(describe(error)) from None
            if not recorder.has_saved:
                raise
            recorder.end("failed", error)
    recorded = recorder.finish()
    found = any(job.eager or call.mode != "eager" for call in recorded.calls if call.loops)
    found |= job.for_prints and any(call.holds == "prints" for call in recorded.calls)
    found |= job.for_account and recorded.graph_calls > 1  # the function drives steps of its own
    return Recorded(kept=found or own_inputs or job.always or recorder.keeps_loopless)


def _is_complete(function: Any, setup: Setup) -> bool:
    try:
        inspect.signature(getattr(function, "python_function", function)).bind(**setup.params)
    except TypeError:
        return False
    return True


def _model(path: Path, signature: str | None) -> tuple[Any, str | None]:
    """What to call, and its name among a SavedModel's signatures."""
    try:
        if path.is_file():
            return tf.keras.models.load_model(path, compile=False), None
        loaded = tf.saved_model.load(str(path))
    except Exception as error:
        raise InputError(
            f"{path.name} cannot be loaded: {describe(error)}\nIf it has layers or ops of your "
            "own, load and call it in a script, and give loopbench that script."
        ) from None
    names = [name for name in loaded.signatures if not name.startswith("__")]
    if signature is None and (len(names) == 1 or _USUAL_SIGNATURE in names):
        signature = _USUAL_SIGNATURE if _USUAL_SIGNATURE in names else names[0]
    if not names:
        raise InputError(
            f"{path.name} has no signature. Export it with tf.saved_model.save(model, folder, "
            "signatures=function), or load and call it in a script, and give loopbench that."
        )
    if signature not in names:
        said = f"has no signature {signature}" if signature else "has several signatures"
        hint = did_you_mean(signature or "", names)
        raise InputError(f"{path.name} {said}.{hint} Use --signature with: {', '.join(names)}.")
    function = loaded.signatures[signature]
    function.loaded_from = loaded  # its variables go when this does
    return function, signature
