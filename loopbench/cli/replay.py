"""`loopbench replay`."""

import sys
from typing import Any

import click

from loopbench.cli import options


@click.command("replay", cls=options.TakesTarget)
@options.target
@options.one_window("The setting. [default: the program's own]")
@click.option("--order", metavar="TEXT", help='Such as "i i x x", or a witness from `check`.')
@click.option("--all", "all_orders", is_flag=True, help="Force each allowed order.")
@options.ops
@options.iterations
@options.one_thread_count
@options.program
@options.as_json
def command(target: str, as_json: bool, **flags: Any) -> None:
    """Force an order on the real runtime.

    It is confirmed from what was printed or traced. An order that cannot happen is refused with
    the reason, and exit status 1.
    """
    from loopbench.cli.progress import progress_bar
    from loopbench.report.terminal.replay import replay_lines
    from loopbench.workflows.replay import replay

    with progress_bar(as_json) as (advance, _):
        answer = replay(
            target,
            progress=lambda done, allowed: advance("forcing orders", done, allowed),
            **options.given(flags),
        )
    options.echo_answer(answer, replay_lines(answer), as_json)
    if answer.status != "replayed":
        sys.exit(1)
