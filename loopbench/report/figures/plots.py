"""Draws the plots that a document names, on several cores where that is safe."""

import contextlib
import io
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, NamedTuple

from loopbench.execution import machine
from loopbench.execution.server import LISTENER
from loopbench.report.document import Document, Plot, PlotKind, find
from loopbench.report.figures.account_plot import account_plot, changed_account_plot, steps_plot
from loopbench.report.figures.arrivals_plot import arrivals_plot, sweep_plot
from loopbench.report.figures.calls_plot import calls_plot
from loopbench.report.figures.change_plots import changed_results_plot, changed_times_plot
from loopbench.report.figures.cores_plot import cores_plot
from loopbench.report.figures.lattice_plot import lattice_plot
from loopbench.report.figures.options_plot import options_plot
from loopbench.report.figures.order_plot import order_plot
from loopbench.report.figures.prediction_plot import prediction_plot
from loopbench.report.figures.speed_plot import speed_plot
from loopbench.report.figures.style import Drawing, save, styled
from loopbench.report.figures.timeline_plot import timeline_plot
from loopbench.report.figures.updates_plot import updates_plot
from loopbench.report.figures.variety_plot import variety_plot

# Each takes the plot's subject, and gives None if that has nothing to show.
DRAWERS: dict[PlotKind, Callable[[Any], Drawing | None]] = {
    "order": order_plot,
    "variety": variety_plot,
    "lattice": lattice_plot,
    "timeline": timeline_plot,
    "speed": speed_plot,
    "updates": updates_plot,
    "arrivals": lambda experiment: arrivals_plot(experiment.pipelines),
    "sweep": lambda experiment: sweep_plot(experiment.pipelines),
    "prediction": prediction_plot,
    "critical-path": calls_plot,
    "cores": cores_plot,
    "options": options_plot,
    "account": account_plot,
    "steps": steps_plot,
    "changed-account": changed_account_plot,
    "changed-times": changed_times_plot,
    "changed-results": changed_results_plot,
}
_MOST_PROCESSES = 4


class Picture(NamedTuple):
    file: str
    caption: str
    png: bytes


Pictures = dict[Plot, Picture]


def draw_plots(document: Document) -> Pictures:
    with drawing_plots(document) as pictures:
        return pictures()


@contextlib.contextmanager
def drawing_plots(document: Document) -> Iterator[Callable[[], Pictures]]:
    """Starts to draw, and gives a function that waits for the pictures."""
    plots = list(find(Plot, document.parts))
    with _started_elsewhere(plots) as drawn_elsewhere:

        def pictures() -> Pictures:
            drawn: list[Picture | None] = []
            with contextlib.suppress(BrokenExecutor):  # a process was killed, as for its memory
                drawn.extend(drawn_elsewhere)
            drawn.extend(map(_picture, plots[len(drawn) :]))
            return {plot: picture for plot, picture in zip(plots, drawn, strict=True) if picture}

        yield pictures


def _picture(plot: Plot) -> Picture | None:
    png = io.BytesIO()
    with styled():
        if not (drawing := DRAWERS[plot.kind](plot.subject)):
            return None
        save(drawing.figure, png)
    return Picture(f"{plot.prefix}-{drawing.stem}.png", drawing.caption, png.getvalue())


@contextlib.contextmanager
def _started_elsewhere(plots: Sequence[Plot]) -> Iterator[Iterator[Picture | None]]:
    """Gives the pictures in turn, or none of them if no other process can draw.

    The processes are forks. A new interpreter would take longer to import matplotlib and read the
    run than it saves, and would need the caller's __main__ to be importable.
    """
    processes = min(machine.cores(), len(plots), _MOST_PROCESSES)
    with contextlib.ExitStack() as stack:
        pictures: Iterator[Picture | None] = iter(())
        if processes > 1 and _can_fork():
            # A sandbox may have no semaphores, or no processes to spare.
            with contextlib.suppress(OSError, NotImplementedError), warnings.catch_warnings():
                # Python warns of a fork beside any thread, even NumPy's idle ones.
                warnings.simplefilter("ignore", DeprecationWarning)
                forks = multiprocessing.get_context("fork")
                pool = ProcessPoolExecutor(processes, forks, _start_process, (plots,))
                stack.callback(pool.shutdown, cancel_futures=True)
                pictures = pool.map(_inherited_picture, range(len(plots)))
        yield pictures


def _can_fork() -> bool:
    """A fork would inherit whatever locks other threads hold, such as TensorFlow's."""
    threads = [thread for thread in threading.enumerate() if thread.name != LISTENER]
    alone = len(threads) == 1 and "tensorflow" not in sys.modules
    return alone and sys.platform == "linux" and not multiprocessing.current_process().daemon


_inherited: list[Plot] = []  # filled in each drawing process, so that no run need be pickled


def _start_process(plots: Sequence[Plot]) -> None:
    _inherited.extend(plots)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for loopbench, which ends the pool
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's processes would otherwise wait for ever after loopbench is killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _inherited_picture(number: int) -> Picture | None:
    return _picture(_inherited[number])
