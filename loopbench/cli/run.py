"""`loopbench run`."""

import sys
from typing import Any

import click

from loopbench.cli import options, output
from loopbench.errors import InternalError


@click.command("run", cls=options.TakesTarget)
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options.settings(
    "The values of parallel_iterations to measure. [default: the experiment's, or 1,2,4,10,16,32]"
)
@options.thread_counts("[default: a recorded call's own, or one per core]")
@options.intra_thread_counts
@options.program
@click.option(
    "--calls",
    type=int,
    metavar="N",
    help=(
        "How many calls of each setting have their prints and results captured. [default: 3 to "
        "120, about half a second's worth]"
    ),
)
@options.budget("The most time to spend on timing each experiment; 0 skips it. [default: 30]")
@click.option(
    "--time-prints/--no-time-prints",
    default=None,
    help="Keep the program's prints while timing. [default: keep them]",
)
@options.max_batches
@options.out
@click.option(
    "--resume",
    is_flag=True,
    help="Finish the interrupted run in --out, or else the last unfinished one.",
)
@click.option("--dry-run", is_flag=True, help="List the settings and measure nothing.")
@click.option("--cluster", metavar="ADDRESS", help="Send the jobs to this Dask scheduler.")
@options.verbose
@options.as_json
def command(
    targets: tuple[str, ...], dry_run: bool, verbose: bool, as_json: bool, **flags: Any
) -> None:
    """Measure programs at several settings, and report.

    A TARGET is a script, a recording, a model, file.py:function, an experiment file, a folder of
    them or a shipped experiment's name. With none, the shipped suite runs. Every combination of
    the values that you give is one setting, and a flag replaces the experiment file's key of the
    same name.

    The exit status is 1 if a job fails, an expectation is broken or a forbidden order comes up.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.run import measure, planned_settings
    from loopbench.findings.json_forms import PlanJson
    from loopbench.report.documents.run import plan_document, run_document

    flags = options.given(flags)
    if dry_run:
        grid = {k: v for k, v in flags.items() if k not in ("out", "seed", "resume", "cluster")}
        settings = planned_settings(targets, **grid)
        if as_json:
            output.echo_json(PlanJson(None, settings).to_json())
        else:
            output.echo_document(plan_document(settings))
        return
    with progress_bar(as_json) as (advance, say):
        findings = measure(targets, progress=advance, say=say, **flags)
    output.show(findings, run_document, as_json, verbose, findings.problems)
    sys.exit(InternalError.exit_status if findings.own_fault else int(bool(findings.problems)))
