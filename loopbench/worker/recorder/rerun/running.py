"""Seeds a rerun unless it is free, puts in its hooks, and writes what it saw.

This file does not import TensorFlow. Its hooks go in when the program does.

It sets no global TensorFlow seed, which would slow every eager random op. Each op and generator
that has no seed gets its own.
"""

import builtins
import contextlib
import os
import random
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wrapt

from loopbench.protocol.files import write_whole
from loopbench.protocol.journal import write_journal
from loopbench.protocol.notes import Ending
from loopbench.protocol.reruns import RERAN_FILE, RERUN_FILE, Reran, Rerun
from loopbench.worker.containment.inside import uncontained
from loopbench.worker.failures import describe
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.recorder.rerun.free import FreeWatch
from loopbench.worker.recorder.rerun.watched_code import WATCHER
from loopbench.worker.recorder.watching import Stopped

if TYPE_CHECKING:
    from loopbench.worker.recorder.rerun.calls import CallLog


class Rerunner:
    """It stands in for a Recorder."""

    def __init__(self, folder: Path, program_file: str, real_files: bool) -> None:
        self._folder, self._real_files = uncontained(folder), real_files
        self.rerun = Rerun.model_validate_json((self._folder / RERUN_FILE).read_bytes())
        self.program_file = program_file
        self.ended: Ending = "cut"
        self._keeper = JournalKeeper(lambda: self.program_file, lambda _: None)
        self._hooks = contextlib.ExitStack()
        self._log: CallLog | None = None
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._out_of_memory = self._was_idle = False
        self._idle_since: float | None = None
        self._free = FreeWatch(
            lambda: self.program_file, lambda: self._log.count if self._log else 0, self._on_op
        )

    def start(self) -> None:
        if self.rerun.seed is None:
            self._free.start(self._hooks)
        else:
            random.seed(self.rerun.seed)
            setattr(builtins, WATCHER, self)
            wrapt.register_post_import_hook(self._seed_numpy, "numpy.random")
        wrapt.register_post_import_hook(self._watch_tensorflow, "tensorflow")

    def _seed_numpy(self, module: Any) -> None:
        module.seed(self.rerun.seed)
        # A generator that is given no seed takes one from here.
        module.bit_generator.randbits = random.Random(self.rerun.seed).getrandbits

    def _watch_tensorflow(self, _: Any) -> None:
        from loopbench.worker.recorder.rerun.calls import CallLog
        from loopbench.worker.tf_private.patch_autograph_lines import keeping_lines_apart
        from loopbench.worker.tf_private.patch_seeds import seeding

        self._hooks.enter_context(keeping_lines_apart())
        steadied = None
        if self.rerun.seed is None:
            steadied = self._free.prints.without_temporary_names
            self._hooks.enter_context(self._free.watching_tensorflow(self._keeper))
        else:
            random.seed(self.rerun.seed)  # the import draws from it
            self._hooks.enter_context(seeding(self.rerun.seed))
        self._log = CallLog(self._keeper, self.rerun, self._before_call, steadied)
        self._keeper.summaries = self._log
        self._hooks.enter_context(self._log.installed())

    # For the marks in the watched code

    def call(self, function: Any, is_used: bool) -> Any:
        return self._log.watched(function, is_used) if self._log else function

    @contextlib.contextmanager
    def iteration(self, *readers: Callable[[], Any]) -> Iterator[None]:
        with self._log.iteration(readers) if self._log else contextlib.nullcontext():
            yield

    # The end

    def _before_call(self, is_enough: bool) -> None:
        self._free.chance.look_at_numpy()
        limit, self._idle_since = self.rerun.most_bytes, None
        self._out_of_memory = bool(limit and _peak_bytes() > limit)
        if is_enough or self._out_of_memory:
            self._stop()

    def _on_op(self) -> None:
        if self.rerun.most_idle_s and self.ended == "cut" and not self._keeper.is_away:
            self._idle_since = self._idle_since or time.monotonic()
            self._was_idle = time.monotonic() - self._idle_since > self.rerun.most_idle_s
            if self._was_idle:
                self._stop()

    def _stop(self) -> None:
        if os.getpid() != self._pid:
            return
        if self._real_files and threading.get_ident() != self._thread:
            return
        self.end("stopped")
        if self._real_files:  # its `finally` blocks must run
            raise Stopped
        os._exit(0)

    def end(
        self, ended: Ending, error: BaseException | None = None, complaint: str | None = None
    ) -> None:
        if self.ended != "cut" or os.getpid() != self._pid:
            return
        self.ended = ended
        reran = Reran(
            ended=ended,
            error=describe(error) if error else None,
            error_class=type(error).__name__ if error else None,
            peak_bytes=_peak_bytes(),
            out_of_memory=self._out_of_memory,
            was_idle=self._was_idle,
            free=self._free.notes(self._keeper, bool(self._log and self._log.has_threads)),
        )
        with self._keeper.own_work():
            if self._log:
                reran = self._log.wound_up(reran)
            write_journal(self._folder, self._keeper.journal({}, ended == "stopped"))
        write_whole(self._folder / RERAN_FILE, reran.model_dump_json().encode())

    def finish(self) -> None:
        self._hooks.close()


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << (
        0 if sys.platform == "darwin" else 10
    )
