"""`loopbench replay`."""

import sys
from typing import Any

import click

from loopbench.cli import options, output


@click.command("replay", cls=options.TakesTarget)
@options.target
@options.one_setting("The parallel_iterations to run with. [default: the program's own]")
@click.option(
    "--order",
    metavar="TEXT",
    help=(
        'The order to force: the labels of prints, as in "i i x x"; uses of shared state, as in '
        '"read:23@1 write:24@0", which is how `check` gives them; `serial`, for one iteration '
        "after another; or `free`, to force nothing."
    ),
)
@click.option(
    "--all",
    "all_orders",
    is_flag=True,
    help=(
        "Force every order that can happen, one by one: up to 50,000, or 2,000 if each needs a "
        "profile or a process of its own."
    ),
)
@options.ops
@options.iterations
@options.one_thread_count
@options.program
@options.as_json
def command(target: str, as_json: bool, **flags: Any) -> None:
    """Make TensorFlow run prints or ops in a given order.

    The order is then confirmed from what was printed or traced. An order that cannot happen is
    refused with the reason. The exit status is 1 unless the order was replayed.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.commands.replay import replay
    from loopbench.report.documents.replay import replay_document

    with progress_bar(as_json) as (advance, say):
        answer = replay(target, progress=advance, say=say, **options.given(flags))
    output.show(answer, replay_document, as_json)
    if answer.status != "replayed":
        sys.exit(1)
