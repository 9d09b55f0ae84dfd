"""A progress bar on stderr. It redraws only between jobs, so it takes no time from them."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from loopbench.cli.output import prints_aside
from loopbench.report.text import printable


@contextlib.contextmanager
def progress_bar(
    as_json: bool,
) -> Iterator[tuple[Callable[[str, int, int], None], Callable[[str], None]]]:
    """Gives `advance(what, done, expected)` and `say(text)`, which says each text once."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    what = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), what)
    said: set[str] = set()

    def say(text: str) -> None:
        if text not in said:
            said.add(text)
            console.print(printable(text), soft_wrap=True)

    bar = Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("", total=None)

    def advance(text: str, done: int, expected: int) -> None:
        if not console.is_terminal:  # a log gets a line a step
            say(text)
        bar.update(task, description=printable(text), completed=done, total=expected)
        if not bar.live.is_started:  # until now, a script may have been writing to the terminal
            bar.start()
        bar.refresh()

    with prints_aside(as_json):
        try:
            yield advance, say
        finally:
            if bar.live.is_started:
                bar.stop()
