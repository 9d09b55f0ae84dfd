"""`loopbench tune`."""

from typing import Any

import click

from loopbench.cli import options, output
from loopbench.protocol.levers import LEVERS


@click.command("tune", cls=options.TakesTarget)
@options.target
@click.option(
    "--levers",
    multiple=True,
    metavar="NAME,...",
    help=f"Try only these: {', '.join(LEVERS)}.",
)
@options.tolerance
@click.option(
    "--any-random",
    is_flag=True,
    default=None,
    help="Let an option be the best although it draws other random numbers, as XLA does.",
)
@options.program
@options.budget(
    "Time to spend on timing the options. However short it is, each is timed once and the fastest "
    "is verified if it is likely to gain. [default: so that all takes about 25 imports of "
    "TensorFlow, beyond four runs of a script]"
)
@options.out
@options.resume
@options.verbose
@options.as_json
def command(target: str, verbose: bool, as_json: bool, **flags: Any) -> None:
    """Make a program faster, with the same result, and print the edit.

    TARGET is a script, a recording, a SavedModel, a .keras file, file.py:function or an experiment.
    Each edit that may help is tried: for retracing, eager code and slow input, and XLA, vectorising
    and threads. A script is run again with the edit, and must give the same results sooner. Your
    files are never changed.

    With --scope, thread counts and XLA for the whole call still affect every loop. Without
    --timeout, an option gets 30 s, or five times what the program takes, and a rerun of a script
    over two minutes. --verbose adds the edit for every option.

    The exit status is 0 whether or not an option gains, and 1 if the program fails as written.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.tune import tune
    from loopbench.report.documents.tune import tuning_document

    with progress_bar(as_json) as (advance, say):
        answer = tune(target, progress=advance, say=say, **options.given(flags))
    output.show(answer, tuning_document, as_json, verbose, [answer.race])
