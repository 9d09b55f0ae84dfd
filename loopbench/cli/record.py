"""`loopbench record`."""

from pathlib import Path
from typing import Any

import click

from loopbench.cli import options


@click.command("record", cls=options.TakesTarget)
@options.target
@options.source
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to save the recording in. [default: a new one in results/]",
)
@options.as_json
def command(target: str, as_json: bool, **flags: Any) -> None:
    """Run a program once, and save one call of each graph with a loop.

    TARGET is a script, -m MODULE, a SavedModel, a .keras file or file.py:function. What follows
    `--` is passed to the script. The other commands accept the saved folder as their TARGET, so
    the program need not run again.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.record import record
    from loopbench.execution.results_folder import new_folder
    from loopbench.report.terminal.record import recording_lines

    made = None if flags["out"] else new_folder("recording")
    try:
        with progress_bar(as_json) as (_, say):
            calls = record(target, say=say, **options.given(flags | {"out": made or flags["out"]}))
    finally:
        if made and made.is_dir() and not any(made.iterdir()):
            made.rmdir()
    options.echo_answer(calls, recording_lines(calls), as_json)
