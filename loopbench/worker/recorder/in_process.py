"""Records in the caller's own process, where a closure, a model or a notebook's function lives."""

import contextlib
import inspect
import linecache
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import tensorflow as tf

from loopbench.errors import InputError, LoopbenchError, ProgramError
from loopbench.protocol.jobs import LiveCall, RecordJob, Setup
from loopbench.protocol.levers import Retracing, Rewrite
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.worker.failures import describe
from loopbench.worker.program.edited_code import running_edited
from loopbench.worker.program.session_mode import fetchable
from loopbench.worker.recorder.invoking import Invocation, is_traced
from loopbench.worker.recorder.watching import Recorder, Stopped
from loopbench.worker.saved import callbacks
from loopbench.worker.sources import files_seen

_open: list[Recorder] = []


@contextlib.contextmanager
def recording(
    folder: Path,
    private: Path,
    name: str,
    may_stop: bool = False,
    retracing: Retracing | None = None,
    pipelines: KeptPipelines = "none",
    for_account: bool = False,
    every_graph: bool = False,
) -> Iterator[Recorder]:
    if _open:
        raise InputError(
            "A recording is already being made. Leave the `with loopbench.record()` block first."
        )
    recorder = Recorder(
        folder, private, name, "", may_stop, retracing, pipelines, for_account, every_graph
    )
    _open.append(recorder)
    try:
        recorder.start()
        yield recorder
        recorder.end("finished")
    except Stopped:
        recorder.end("stopped")
    except KeyboardInterrupt:
        recorder.end("interrupted")
        raise
    except BaseException as error:
        recorder.end("failed", error)
        raise
    finally:
        _open.pop().finish()


def record_call(live: LiveCall, setup: Setup, job: RecordJob, files: Iterable[str] = ()) -> None:
    """`files` are those that the job's edit may apply to."""
    kwargs = {**live.kwargs, **setup.params}
    _require_arguments(live, kwargs, setup.program)
    # In the caller's process its files are real, and stopping it could leave them half done.
    may_stop, process = bool(job.live), os.getpid()
    rewrite = (job.retracing and job.retracing.rewrite) or Rewrite()
    with (
        running_edited(rewrite, files),
        recording(
            Path(job.out),
            Path(job.private),
            setup.program,
            may_stop,
            job.retracing,
            job.pipelines,
            job.for_account,
            job.for_prints,
        ) as recorder,
    ):
        invocation = Invocation(recorder, setup.program, setup.mode, setup.seed, job.inputs)
        try:
            returned = invocation.call(live.function, live.args, kwargs)
            if fetchable(returned):
                invocation.run_graph(returned)
            elif isinstance(returned, tf.data.Dataset):
                recorder.on_dataset(returned)
        except LoopbenchError:
            raise
        except (Exception, SystemExit) as error:
            if os.getpid() != process:
                raise
            if not recorder.has_saved:
                raise ProgramError(f"{setup.program} failed: {describe(error)}") from error
            recorder.end("failed", error)


def packed(live: LiveCall) -> bytes:
    """All that it takes to repeat the call in a contained job."""
    sources = {file: linecache.getlines(file) for file in files_seen()}  # a cell has no file
    try:
        return callbacks.by_value((live, sources, tf.executing_eagerly()))
    except Exception as error:
        raise InputError(
            f"the function would have to run again outside your process, and it uses an object "
            f"that cannot be sent there ({error}). Give `tune` a script"
        ) from None


def record_packed(content: bytes, setup: Setup, job: RecordJob) -> None:
    live, sources, eager = callbacks.unpickled(content)
    linecache.cache.update({file: (0, None, lines, file) for file, lines in sources.items()})
    if not eager:
        tf.compat.v1.disable_eager_execution()
    record_call(live, setup, job, sources)


def _require_arguments(live: LiveCall, kwargs: dict[str, object], name: str) -> None:
    if is_traced(live.function):  # TensorFlow binds these itself
        return
    try:
        inspect.signature(live.function).bind_partial(*live.args, **kwargs)
    except TypeError as error:
        raise InputError(f"{name}: {error}. Check args=(...) and kwargs={{...}}.") from None
    except ValueError:  # it has no signature to check
        pass
