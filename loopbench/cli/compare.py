"""`loopbench compare`."""

import sys

import click

from loopbench.cli import options, output


@click.command("compare")
@click.argument("run")
@click.argument("other", required=False)
@click.option(
    "--baseline",
    type=int,
    metavar="N",
    help="The parallel_iterations to compare the others with. [default: the lowest in the run]",
)
@click.option(
    "--fail-if-slower", is_flag=True, help="Exit with status 1 if a setting is slower or failed."
)
@options.as_json
def command(
    run: str, other: str | None, baseline: int | None, fail_if_slower: bool, as_json: bool
) -> None:
    """Compare settings, or two runs.

    With one RUN, each value of parallel_iterations is compared with the baseline. With an OTHER
    run, each of its settings is compared with the same setting in RUN.
    """
    from loopbench.commands.compare import compare
    from loopbench.report.documents.compare import comparison_document

    comparison = compare(run, other, baseline=baseline)
    failed = fail_if_slower and comparison.regressed
    output.show(comparison, comparison_document, as_json)
    sys.exit(1 if failed else 0)
