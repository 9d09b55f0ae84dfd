"""`loopbench explain`."""

import sys
from typing import Any

import click

from loopbench.cli import options, output
from loopbench.errors import InternalError


@click.command("explain", cls=options.TakesTarget)
@options.target
@options.settings(
    "The values of parallel_iterations to measure; 1 is always measured too. [default: 2, 4, 16, "
    "the program's own and the predicted best]"
)
@options.thread_counts(
    "The program as written is always timed with its own. [default: 16 or more, and the predicted "
    "best]"
)
@options.one_intra_thread_count
@options.program
@options.budget(
    "The most time to spend on timing. Three processes usually run however short it is, but 0 "
    "gives the prediction alone. [default: a few times what importing TensorFlow takes]"
)
@options.out
@options.resume
@options.verbose
@options.as_json
def command(target: str, verbose: bool, as_json: bool, **flags: Any) -> None:
    """Say where a program's time goes, and what to change.

    TARGET is a script, a recording, a SavedModel, a .keras file, file.py:function or an experiment.
    If an experiment lists several modes, params or intra-op threads, the first is used. With
    --call, that call's graph loops are analysed, wherever the run's time goes.

    The exit status is 1 if the setting changes the result, or if the program fails.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.explain import explain
    from loopbench.report.documents.explain import explanation_document

    with progress_bar(as_json) as (advance, say):
        answer = explain(target, progress=advance, say=say, **options.given(flags))
    output.show(answer, explanation_document, as_json, verbose, [answer.race, *answer.problems])
    found = 1 if answer.race or answer.problems else 0
    sys.exit(InternalError.exit_status if answer.own_fault else found)
