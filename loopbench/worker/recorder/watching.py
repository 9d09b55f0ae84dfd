"""Counts a program's graph calls, has one of each saved, and decides when it has seen enough.

This file does not import TensorFlow. Its hooks go in when the program does.
"""

import contextlib
import errno
import functools
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wrapt

from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.journal import write_journal
from loopbench.protocol.levers import Retracing
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.notes import Ending, Note
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import (
    Aside,
    CallContent,
    RecordedPrint,
    Recording,
    write_recording,
)
from loopbench.worker.containment.inside import cut_off, uncontained
from loopbench.worker.failures import describe, is_end_of_data, is_missing_module
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.load import LoadMeter
from loopbench.worker.recorder import counting
from loopbench.worker.recorder.chance import ChanceLog
from loopbench.worker.recorder.counting import CallTally, RepeatCount, Tallies
from loopbench.worker.recorder.surroundings import Moment, SurroundingsWatch
from loopbench.worker.sources import current_stack, files_seen, source_of
from loopbench.worker.tf_private import patch_keras_layers, patch_keras_runs
from loopbench.worker.tf_private.patch_generators import watching_python

if TYPE_CHECKING:
    from loopbench.worker.journal.hooks import JournalHooks
    from loopbench.worker.recorder.pipelines import PipelineWatch
    from loopbench.worker.recorder.saving import CallSaver, CataloguedCall, GraphCall
    from loopbench.worker.saved.store import Store

_MOST_SAVES = 4  # of one call
_CALLS_SIZED = 100  # after which a larger one is no longer looked for
_MOST_IGNORED_STOPS = 100
_UNWINDING_S = 10  # for the `finally` blocks of a contained script


class Stopped(BaseException):
    """Raised in place of a call. It passes `except Exception`, and `finally` blocks run."""


class Recorder:
    def __init__(
        self,
        folder: Path,
        private: Path,
        program: str,
        file: str = "",
        may_stop: bool = False,
        retracing: Retracing | None = None,
        pipelines: KeptPipelines = "none",
        for_account: bool = False,
        every_graph: bool = False,
    ) -> None:
        """`private` is a folder for its Aside, and for files that it may yet need. `for_account`
        also saves calls without a loop, and looks for a call that is typical of the run. With
        `every_graph`, a call without a loop is recorded just as one with a loop is."""
        self.program_file = file
        self.keeps_loopless = False  # set for a program that is a single call
        self.paused = False
        self.signature: str | None = None
        self.notes: list[Note] = []
        self._has_failed = False  # other than by coming to the end of its data
        self._folder, self._private = uncontained(folder), uncontained(private)
        self._may_stop, self._retracing = may_stop, retracing
        self._surroundings, self._aside = SurroundingsWatch(self._private), Aside()
        self._recording = Recording(program=program, directory=os.getcwd(), for_account=for_account)
        self._kept_pipelines = pipelines
        self._pipelines: PipelineWatch | None = None
        self._chance = ChanceLog(lambda: self.program_file, lambda: self._graph_calls)
        self._hooks: contextlib.ExitStack | None = None
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._lock, self._own = threading.RLock(), threading.local()
        self._for_account, self._every_graph = for_account, every_graph
        self._tallies = Tallies(self._recording.directory, self.notes, for_account)
        self._keeper = JournalKeeper(lambda: self.program_file, self._on_op)
        self._journal: JournalHooks  # once TensorFlow is imported
        self._meter: LoadMeter | None = None
        self._built_loop: Source | None = None
        self._prints: dict[RecordedPrint, int] = {}  # with how many ops each stands for
        self._start = time.monotonic()
        self._graph_calls = self._stops = 0
        self._repeats = RepeatCount(
            counting.QUIET_WITH_ANY_STEP_S
            if for_account or every_graph
            else counting.QUIET_WITHOUT_LOOPS_S
        )

    @property
    def ended(self) -> Ending:
        return self._recording.ended

    @property
    def has_saved(self) -> bool:
        return any(tally.call.saved for tally in self._tallies.all if tally.has_loop)

    def start(self) -> None:
        self._hooks = contextlib.ExitStack()
        self._hooks.enter_context(self._surroundings.noting_temporary_files())
        # `check`, which records every graph, finds a missing seed from whole runs.
        if self._kept_pipelines != "none" and not self._every_graph:
            self._hooks.enter_context(watching_python(self._chance))
            self._when_imported("numpy.random", self._chance.watching_numpy)
        self._when_imported("tensorflow", self._tensorflow_hooks)
        for name in patch_keras_layers.MODULES:
            self._when_imported(name, patch_keras_layers.noting_lines)
        marking = functools.partial(patch_keras_runs.intercepting_runs, self._keeper.keras_run)
        for name in patch_keras_runs.MODULES:
            self._when_imported(name, marking)
        self._write()
        self._keeper.start()
        self._hooks.callback(self._keeper.stop)

    def _when_imported(self, name: str, hooks: Callable[[Any], Any]) -> None:
        def install(module: Any) -> None:
            if self._hooks is not None:
                with self._keeper.own_work():
                    self._hooks.enter_context(hooks(module))

        wrapt.register_post_import_hook(install, name)

    @contextlib.contextmanager
    def _tensorflow_hooks(self, _: Any) -> Iterator[None]:
        from loopbench.worker.journal.hooks import JournalHooks
        from loopbench.worker.pipelines.lines import noting_datasets
        from loopbench.worker.recorder.function_call import FunctionCall
        from loopbench.worker.recorder.pipelines import PipelineWatch
        from loopbench.worker.recorder.session_call import SessionCall
        from loopbench.worker.tf_private import patch_datasets
        from loopbench.worker.tf_private.patch_autograph_lines import keeping_lines_apart
        from loopbench.worker.tf_private.patch_function_calls import intercepting_function_calls
        from loopbench.worker.tf_private.patch_session_runs import intercepting_session_runs
        from loopbench.worker.tf_private.patch_while_loop import intercepting_loops

        self._surroundings.on_tensorflow_import()
        self._pipelines = PipelineWatch(self._surroundings, self._chance.unseeded)
        self._journal, self._meter = JournalHooks(self._keeper), LoadMeter()
        progress = self._pipelines.progress
        with (
            self._journal.installed(),
            noting_datasets(),
            keeping_lines_apart(),
            patch_datasets.watching_dataset_reads(self.on_dataset),
            patch_datasets.intercepting_iterators(progress.on_iterator, progress.on_next),
            intercepting_function_calls(
                lambda *call: self._on_call(FunctionCall(*call)), self.on_dataset
            ),
            intercepting_session_runs(lambda *run: self._on_call(SessionCall(*run))),
            intercepting_loops(self._on_loop),
        ):
            yield

    def on_dataset(self, dataset: Any) -> None:
        if self._pipelines and not self._is_ignoring_calls:
            with self._working():
                from loopbench.worker.recorder.prints import prints_of_dataset

                self._pipelines.on_dataset(dataset)
                self._note_prints(prints_of_dataset(dataset, self.program_file))

    def _note_prints(self, prints: Iterable[RecordedPrint], call: str | None = None) -> None:
        try:
            counts = Counter(prints)
        except Exception:  # it must not reach the program
            counts = Counter([RecordedPrint(source=None, run_by="unlisted")])
        for found, ops in counts.items():
            owner = call if found.run_by == "call" else None
            self._prints[found.model_copy(update={"call": owner})] = ops

    def end(
        self, ended: Ending, error: BaseException | None = None, complaint: str | None = None
    ) -> None:
        if self.ended != "cut":
            return
        if self._stops and ended != "interrupted":  # whatever became of the exception
            ended, error = "stopped", None
        said: dict[str, Any] = {"ended": ended, "complaint": complaint}
        if error:
            said |= {"error": describe(error), "lacks_module": is_missing_module(error)}
            self._has_failed = not is_end_of_data(error)
        self._recording = self._recording.model_copy(update=said)
        failure = type(error).__name__ if self._has_failed else None
        self._write_journal(ended in ("stopped", "interrupted"), failure)
        self._write()
        if self._pipelines and ended != "interrupted" and self._is_writing:
            self._save_pipelines(self._pipelines)

    def _write_journal(self, stopped: bool, failure: str | None) -> None:
        """A program that is a single call has no run to account for."""
        if self._is_writing and not self.keeps_loopless:
            with self._working(), self._keeper.noting():
                more = {"failure": failure, "load": self._meter.read() if self._meter else None}
                journal = self._keeper.journal(self._tallies.names(), stopped)
                try:
                    write_journal(self._folder, journal.model_copy(update=more))
                except OSError as error:
                    self._give_up(error)

    def _save_pipelines(self, pipelines: "PipelineWatch") -> None:
        finished = [call.mode for call in self._tallies.recorded(has_loop=True) if call.count]
        wanted = {"none": False, "if_no_loop": not set(finished) - {"eager"}, "all": True}
        # Many scripts read their queues until the end of the data stops them. After any other
        # failure, an answer for the pipeline would hide that the loop was never reached.
        sound = finished or not self._has_failed
        store = self._store() if sound and wanted[self._kept_pipelines] else None
        with self._working():
            found = pipelines.recorded(store, self.program_file, self.ended == "stopped")
        self._write_environments(pipelines.environments)
        self._recording = self._recording.model_copy(update={"pipelines": found})
        self._write()

    def finish(self) -> Recording:
        if self._hooks is not None:
            self._hooks.close()
            self._hooks = None
        return self._write()

    def _write(self) -> Recording:
        with self._lock:
            seen = {
                "calls": self._tallies.recorded(has_loop=True),
                "loopless": self._tallies.recorded(has_loop=False),
                "seconds": time.monotonic() - self._start,
                "graph_calls": self._graph_calls,
                "built_loop": self._built_loop,
                "prints": [p.model_copy(update={"ops": n}) for p, n in self._prints.items()],
                "notes": self.notes,
                "program_file": self.program_file,
                "signature": self.signature,
                "files": files_seen(),
                "tensorflow": getattr(sys.modules.get("tensorflow"), "__version__", None),
            }
            recording = self._recording.model_copy(update=seen)
            try:
                if self._is_writing:
                    self._folder.mkdir(parents=True, exist_ok=True)
                    write_recording(self._folder, recording)
            except OSError as error:
                self._give_up(error)
        return recording

    def _store(self) -> "Store":
        from loopbench.worker.saved.store import Store

        return Store(self._folder, on_failure=self._give_up)

    def _write_environments(self, environments: dict[str, dict[str, str | None]]) -> None:
        self._aside.environments.update(environments)
        try:
            self._aside.write(self._private)
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        """Stops writing. A full disk is not the program's fault, so nothing is raised in it."""
        self._aside = Aside(errno=error.errno or errno.EIO)
        with contextlib.suppress(OSError):
            self._aside.write(self._private)

    @property
    def _is_writing(self) -> bool:
        return os.getpid() == self._pid and not self._aside.errno

    @property
    def _is_ignoring_calls(self) -> bool:
        is_own = getattr(self._own, "busy", False) or self._keeper.is_away
        return self.paused or is_own or not self._is_writing

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """While open, graph calls on this thread are loopbench's own, and are not recorded."""
        with self._keeper.own_work(), self._lock:
            self._own.busy = True
            try:
                yield
            finally:
                self._own.busy = False

    def _here(self) -> Source | None:
        return source_of(current_stack(), self.program_file)

    def _on_call(self, call: "GraphCall") -> Any:
        if self._aside.errno and os.getpid() == self._pid:
            self._stop()
        if self._is_ignoring_calls:
            return call.run()
        if self._retracing and self._retracing.rewrite:
            return self._save_if_wanted(call, self._retracing)
        if self._pipelines and call.mode == "session":
            with self._working():
                self._pipelines.on_call(call, self._here)
        elif self._pipelines:
            self._pipelines.progress.on_graph_call(call.inputs)
        catalogued = None
        if call.key in self._tallies.by_key:
            self._repeated(self._runs_loop(call.key))
        else:
            with self._working():
                catalogued = self._note_new_call(call)
        self._graph_calls += 1
        if (tally := self._tallies.by_key[call.key]) and self._wants_saving(tally, call):
            return self._save(tally, call, catalogued)
        made = self._journal.graph_call(call, call.run)
        if tally:
            tally.add(made.seconds)
        return made.result

    def _runs_loop(self, key: Hashable) -> bool:
        tally = self._tallies.by_key[key]
        return bool(tally and tally.has_loop and tally.call.holds == "loop")

    def _wants_saving(self, tally: CallTally, call: "GraphCall") -> bool:
        if tally.saves >= _MOST_SAVES or tally.traces > 1:
            return False
        if tally.count < _CALLS_SIZED:
            if not (tally.has_loop or self._tallies.is_worth_saving(tally, call.gives_values)):
                return False
            # A first call is often a small one that only warms up.
            with self._keeper.own_work():
                size = call.size()
            may_loop_more = self._every_graph and tally.call.loops
            if (
                not tally.size
                or size.dwarfs(tally.size)
                or (may_loop_more and size.outgrows(tally.size))
            ):
                tally.size, tally.saved_s = size, None
                return True
            if not (may_loop_more and tally.size.is_small_count):
                tally.size = tally.size.followed_by(size)
        return self._for_account and tally.is_saved_untypical

    def _save_if_wanted(self, call: "GraphCall", wanted: Retracing) -> Any:
        """The program runs with an edit, and is stopped where it would make the wanted call."""
        from loopbench.worker.recorder.saving import CallSaver

        by_key = self._tallies.by_key
        if call.key in by_key or len(by_key) != wanted.ordinal:
            by_key[call.key] = None
            return call.run()
        assert wanted.rewrite
        with self._working():
            saver = CallSaver(call, None, self._store(), self.program_file)
            self._tallies.add(call.key, call.name, self._here(), [], call.mode)
        tally = self._tallies.all[-1]
        tally.call = tally.call.model_copy(update={"retraced": [saver.as_retrace(wanted.rewrite)]})
        cut_off()
        self._stops += 1
        self.end("stopped")
        raise Stopped

    def _note_new_call(self, call: "GraphCall") -> "CataloguedCall | None":
        from loopbench.worker.recorder.prints import prints_of_call
        from loopbench.worker.recorder.saving import catalogue_call

        tallies, key, here, catalogued = self._tallies, call.key, self._here(), None
        if key in tallies.by_key:  # another thread was first
            return None
        if tallies.count_with_its_like(key, call.name, here):
            self._repeated(tallies.has_loop(key))
            return None
        holds: CallContent
        try:
            catalogued = catalogue_call(call, self.program_file)
            loops, holds = catalogued.loops, catalogued.holds
        except Exception:  # it must not reach the program; saving meets it again, and says so
            loops, holds, catalogued = [], "loop", None
        if holds == "loop" or self.keeps_loopless or self._every_graph:
            is_new = tallies.add(key, call.name, here, loops, call.mode, holds)
            tally = tallies.by_key[key]
        else:
            is_new, tally = tallies.add_loopless(key, call.name, here, call.mode), None
        if catalogued:
            self._note_prints(prints_of_call(call, catalogued), tally.call.name if tally else None)
        if is_new:
            self._repeats.restart()
        else:
            self._repeated(self._runs_loop(key))
        return catalogued

    def _save(
        self, tally: CallTally, call: "GraphCall", catalogued: "CataloguedCall | None"
    ) -> Any:
        from loopbench.worker.recorder.retraces import retraces
        from loopbench.worker.recorder.saving import CallSaver

        tally.saves += 1
        with self._working():
            if not tally.call.saved:
                unsaved = "the program ended during its first call. Let one call finish."
                tally.call = tally.call.model_copy(update={"unsaved": unsaved})
                self._write()
            saver = CallSaver(call, catalogued, self._store(), self.program_file)
            if self._retracing and tally.has_loop:
                saver.retraced = retraces(call, self._retracing, saver.store, self.program_file)
            moment = self._surroundings.moment()
        made = None
        try:
            made = self._journal.graph_call(call, saver.run)
        except Exception as error:
            saver.fail(error)
            raise
        else:
            tally.add(made.seconds)
            return made.result
        finally:
            with self._working():
                self._keep(tally, saver, moment, made.running_s if made else None)

    def _keep(
        self, tally: CallTally, saver: "CallSaver", moment: Moment, seconds: float | None
    ) -> None:
        if saver.takes_from_dataset:
            moment.count_reads_from(self._surroundings.first_dataset)
        saved = saver.finish(tally.call, moment)
        moment.release()
        is_better = not tally.saved_s or tally.unlikeness(seconds) < tally.unlikeness(tally.saved_s)
        if saved.saved and saver.succeeded and is_better:
            self._write_environments({saved.name: moment.environment})
            tally.call, tally.files, tally.saved_s = saved, saver.store.used, seconds
        elif not tally.call.saved:
            tally.call = saved
            if saver.may_succeed_later:
                tally.size = None
        self._write()
        if not saver.others_under_way and not self._recording.pipelines:
            saver.store.keep_only({name for kept in self._tallies.all for name in kept.files})

    def _on_loop(self, run: Callable[[], Any], eager: bool) -> Any:
        if self._is_ignoring_calls or getattr(self._own, "in_loop", False):
            return run()
        if not eager:
            self._built_loop = self._built_loop or self._here()
            return run()
        key = ("eager", here := self._here())
        if key in self._tallies.by_key:
            self._repeated(has_loop=True)
        else:
            with self._working():
                loops = [BuiltLoop("while", None, 1, here)]
                if self._tallies.add(key, "eager_loop", here, loops, "eager"):
                    self._repeats.restart()
                self._write()
        self._own.in_loop, start = True, time.perf_counter()
        try:
            return self._keeper.marked("eager_loop", "while_loop", run)
        finally:
            self._own.in_loop = False
            if tally := self._tallies.by_key[key]:
                tally.add(time.perf_counter() - start)

    def _on_op(self, is_new: bool) -> None:
        if self._repeats.add_op(is_new) and not self._is_ignoring_calls:
            self._stop()

    def _repeated(self, has_loop: bool) -> None:
        """Stops the program before a call that it has made before, if nothing new has come."""
        self._repeats.add(has_loop)
        if self._repeats.is_enough:
            self._stop()

    def _stop(self) -> None:
        """Raises in place of the call, unless the program may not be stopped here."""
        if not (self._may_stop and threading.get_ident() == self._thread):
            return
        if self._stops and sys.exc_info()[1] is not None:
            return  # a `finally` block is making the call
        if cut_off() and not self._stops and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGALRM, self._on_overdue)
            signal.alarm(_UNWINDING_S)
        if self._pipelines:
            self._pipelines.progress.on_stop()
        self._stops += 1
        if self._stops > _MOST_IGNORED_STOPS:  # a bare `except` keeps it going
            self._exit()
        raise Stopped

    def _on_overdue(self, *_: Any) -> None:
        """An upload that is refused may be tried again for ever."""
        if getattr(self._own, "busy", False):
            signal.alarm(1)
        elif self.ended == "cut":
            self._exit()

    def _exit(self) -> None:
        self.end("stopped")
        with contextlib.suppress(RuntimeError):  # a signal may have come in the middle of a print
            sys.stdout.flush()
        os._exit(0)
