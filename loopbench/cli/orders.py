"""`loopbench orders`."""

from typing import Any

import click

from loopbench.cli import options, output

_MOST_LISTED = 20_000


@click.command("orders", cls=options.TakesTarget)
@options.target
@options.one_setting("The parallel_iterations to count orders for. [default: the program's own]")
@click.option(
    "--list",
    "listed",
    is_flag=True,
    help=f"List up to {_MOST_LISTED:,} orders, even if there are too many to count.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Pick N orders at random, all equally likely. --seed changes the pick.",
)
@options.ops
@options.program
@options.as_json
def command(target: str, listed: bool, as_json: bool, **flags: Any) -> None:
    """Count and list the orders in which prints can appear.

    If there are several, it says which control dependencies are missing. If the program prints
    nothing, the orders are those in which the ops of its loops can run. Of a script's calls, one
    that prints is taken, unless you give --call.

    If the orders cannot be counted, it says why, and the exit status is still 0.
    """
    from loopbench.commands.orders import allowed_orders
    from loopbench.report.documents.orders import orders_document

    with output.prints_aside(as_json):
        found = allowed_orders(
            target, listing=_MOST_LISTED if listed else 0, say=output.say, **options.given(flags)
        )
    output.show(found, orders_document, as_json)
