"""`loopbench orders`."""

from typing import Any

import click

from loopbench.cli import options

_MOST_LISTED = 20_000


@click.command("orders", cls=options.TakesTarget)
@options.target
@options.one_window("The setting. [default: the program's own]")
@click.option("--list", "listed", is_flag=True, help=f"List the orders, up to {_MOST_LISTED:,}.")
@click.option(
    "--sample", type=click.IntRange(min=1), metavar="N", help="Draw N orders, all equally likely."
)
@options.ops
@options.program
@options.as_json
def command(target: str, listed: bool, as_json: bool, **flags: Any) -> None:
    """Count and list the orders that can happen.

    The events are the program's prints or, if it has none, the ops of its loops.
    """
    from loopbench.report.terminal.orders import summary
    from loopbench.workflows.orders import allowed_orders

    with options.output_aside(as_json):
        found = allowed_orders(target, listing=_MOST_LISTED * listed, **options.given(flags))
    options.echo_answer(found, summary(found), as_json)
