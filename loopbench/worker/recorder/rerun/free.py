"""Watches a run that loopbench gives no seed.

This file does not import TensorFlow. Its hooks go in when the program does.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import wrapt

from loopbench.graph.effects import order_inside
from loopbench.protocol.free_runs import EagerOp, FreeNotes
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.recorder.chance import ChanceLog
from loopbench.worker.recorder.rerun.printed import PrintLog
from loopbench.worker.tf_private.patch_generators import watching_python

if TYPE_CHECKING:
    from loopbench.worker.recorder.rerun.read_ahead import ReadAheadWatch


class FreeWatch:
    ops_to_watch, ops_passed = 1, 0  # every eager op is watched

    def __init__(
        self, program_file: Callable[[], str], calls: Callable[[], int], on_op: Callable[[], None]
    ) -> None:
        """`calls` gives how many the script has made. `on_op` may end it."""
        self.chance, self.prints = ChanceLog(program_file, calls), PrintLog(calls)
        self._calls, self._on_op = calls, on_op
        self._program_file = program_file
        self._read_ahead: ReadAheadWatch | None = None
        self._ops: dict[str | bytes, EagerOp | None] = {}

    def start(self, hooks: contextlib.ExitStack) -> None:
        def watch_numpy(module: Any) -> None:
            hooks.enter_context(self.chance.watching_numpy(module))

        # A script that starts in a fork would have the numbers of the process that it came from.
        if module := sys.modules.get("numpy.random"):
            module.seed()
        hooks.enter_context(watching_python(self.chance))
        hooks.enter_context(self.prints.installed())
        wrapt.register_post_import_hook(watch_numpy, "numpy.random")

    @contextlib.contextmanager
    def watching_tensorflow(self, keeper: JournalKeeper) -> Iterator[None]:
        from loopbench.worker.recorder.rerun.read_ahead import ReadAheadWatch
        from loopbench.worker.tf_private.patch_datasets import watching_dataset_reads
        from loopbench.worker.tf_private.patch_eager_ops import counting_eager_ops
        from loopbench.worker.tf_private.patch_seeds import stack_as_written, watching_seeds

        self.chance.stack = stack_as_written
        self._read_ahead = read_ahead = ReadAheadWatch(self._program_file)

        def on_dataset(dataset: Any) -> None:
            with keeper.noting():
                read_ahead.on_dataset(dataset)

        with (
            watching_seeds(self.chance.on_draw, self.chance.on_seed),
            counting_eager_ops(self),
            watching_dataset_reads(on_dataset),
        ):
            yield

    def watch_op(self, name: str | bytes, run: Callable[[], Any]) -> Any:
        if name not in self._ops:
            op = name.decode() if isinstance(name, bytes) else name
            self._ops[name] = None
            if order_inside(op) == "threads":
                self._ops[name] = EagerOp(op=op, source=self.chance.here(), after=self._calls())
        self._on_op()
        return run()

    def notes(self, keeper: JournalKeeper, has_threads: bool) -> FreeNotes:
        read_ahead = []
        with keeper.noting():
            read_ahead = self._read_ahead.lines() if self._read_ahead else []
        self.chance.look_at_numpy()
        return FreeNotes(
            draws=list(self.chance.draws.values()),
            seedings=list(self.chance.seedings.values()),
            printed=self.prints.written_up(),
            eager_ops=list(filter(None, self._ops.values())),
            read_ahead=read_ahead,
            hides_prints=self.prints.is_bypassed,
            has_threads=has_threads,
        )
