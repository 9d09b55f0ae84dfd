"""`loopbench record`."""

from pathlib import Path
from typing import Any

import click

from loopbench.cli import options, output


@click.command("record", cls=options.TakesTarget)
@options.target
@options.source
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder to save the recording in. [default: a new one in results/]",
)
@options.as_json
def command(target: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Run a program once, and save one call of each graph with a loop.

    TARGET is a script, -m MODULE, a SavedModel, a .keras file or file.py:function. What follows
    `--` is passed to the script. The other commands accept the saved folder as their TARGET, so
    the program need not run again.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.record import kept_calls, record_target
    from loopbench.report.documents.record import recording_document

    with progress_bar(as_json) as (_, say):
        calls = record_target(target, kept_calls(out), say, **options.given(flags))
    output.show(calls, recording_document, as_json)
