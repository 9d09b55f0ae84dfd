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
    """Find races that can change a program's result.

    TARGET is a script, a recording, a model, file.py:function or an experiment. The answer is
    cannot_vary, not_seen (no race was found, but none is ruled out) or varies. With varies, the
    exit status is 1, and you get the lines at fault and two orders of the ops whose different
    results `replay` reproduces.

    For an input pipeline it names the stage, the line and the fix. There the answer can also be
    mismatched (exit status 1): the parts of a sample come apart.
    """
    from loopbench.commands.check import check
    from loopbench.report.documents.check import check_document

    with output.prints_aside(as_json):
        answer = check(target, say=output.say, **options.given(flags))
    output.show(answer, check_document, as_json)
    if answer.verdict in ("varies", "mismatched"):
        sys.exit(1)
