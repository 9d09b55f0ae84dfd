"""`loopbench compare`."""

import sys
from typing import Any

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
    "--fail-if-slower",
    is_flag=True,
    help="Exit with status 1 if a script or a setting is slower beyond noise, or now fails.",
)
@click.option(
    "--fail-if-different",
    is_flag=True,
    help="Exit with status 1 if a result differs beyond the tolerance, or a program now fails.",
)
@options.tolerance
@click.option(
    "--out",
    metavar="PATH",
    help="Write a page with the two runs side by side: into this folder, or as this .html file.",
)
@options.as_json
def command(
    run: str,
    other: str | None,
    fail_if_slower: bool,
    fail_if_different: bool,
    as_json: bool,
    **more: Any,
) -> None:
    """Compare settings, or two runs.

    With one RUN, each value of parallel_iterations is compared with the baseline.

    With an OTHER run, RUN is the baseline. A script is compared as a whole: the time of a step and
    its parts, the number of traces, and the results. Each setting is compared with its like. The
    two folders may come from `run`, `explain`, `tune` or `record`.

    A --fail-if flag that has nothing to judge by exits with status 2, and says what is missing.
    """
    from loopbench.commands.compare import compare
    from loopbench.report.documents.compare import comparison_document

    comparison = compare(run, other, **more)
    output.show(comparison, comparison_document, as_json)
    failed = (fail_if_slower and comparison.regressed) or (fail_if_different and comparison.differs)
    sys.exit(1 if failed else 0)
