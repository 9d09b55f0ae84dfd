"""`loopbench tune`."""

from typing import Any

import click

from loopbench.cli import options


@click.command("tune", cls=options.TakesTarget)
@options.target
@click.option(
    "--levers",
    multiple=True,
    metavar="NAME,...",
    help="Try only these: parallel_iterations, threads, intra_threads, xla, vectorize.",
)
@click.option(
    "--rtol",
    type=float,
    metavar="X",
    help="How far a result may move, beside its size. [default: 1e-4 for float32]",
)
@click.option(
    "--atol",
    type=float,
    metavar="X",
    help="How far it may move besides. [default: rtol times the array's median size]",
)
@options.program
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help="Time for the options. Each is still timed once, and the fastest confirmed.",
)
@options.out
@options.resume
@options.verbose
@options.as_json
def command(target: str, verbose: bool, as_json: bool, **flags: Any) -> None:
    """Make a loop faster, with the same result, and print the edit.

    TARGET is a script, a recording, a SavedModel, a .keras file, file.py:function or an experiment.
    It is measured as written and with each option. Your files are never changed.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.report.terminal.tune import tuning_lines
    from loopbench.workflows.tune import tune

    with progress_bar(as_json) as (advance, say):
        answer = tune(target, progress=advance, say=say, **options.given(flags))
    options.echo_answer(answer, tuning_lines(answer, verbose), as_json, answer.race)
