"""`loopbench check`."""

import sys
from typing import Any

import click

from loopbench.cli import options, output


@click.command("check", cls=options.TakesTarget)
@options.target
@options.one_setting("The parallel_iterations to check. [default: the program's own]")
@options.iterations
@options.one_thread_count
@options.program
@options.max_batches
@options.as_json
def command(target: str, as_json: bool, **flags: Any) -> None:
    """Find out whether a program's result varies, and why.

    TARGET is a script, a recording, a model, file.py:function or an experiment. The answer is
    cannot_vary, not_seen (nothing was found, but something is not ruled out) or varies (exit
    status 1), with the cause and its line.

    A script is run several times, to find a missing seed, a race, or whatever else makes two runs
    differ. Where the fix is mechanical, you get a diff that was tried on the script. For any other
    target, and with -p, --call, --threads or --scope, only the order of the ops is checked.

    For an input pipeline it names the stage, the line and the fix. There the answer can also be
    mismatched (exit status 1): the parts of a sample come apart, or a split leaks.
    """
    from loopbench.commands.check import check
    from loopbench.report.documents.check import check_document

    with output.prints_aside(as_json):
        answer = check(target, say=output.say, **options.given(flags))
    output.show(answer, check_document, as_json)
    if answer.verdict in ("varies", "mismatched"):
        sys.exit(1)
