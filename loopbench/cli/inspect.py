"""`loopbench inspect`."""

from typing import Any

import click

from loopbench.cli import options, output


@click.command("inspect", cls=options.TakesTarget)
@options.target
@options.program
@click.option(
    "--tensorflow-matching",
    is_flag=True,
    help="Match scopes as tf.get_collection does: each as a regular expression, by prefix.",
)
@click.option("--all-ops", is_flag=True, help="List every op, not just 20.")
@options.as_json
def command(target: str, all_ops: bool, as_json: bool, **flags: Any) -> None:
    """List a program's loops, ops and trainable variables."""
    from loopbench.commands.inspect import inspect
    from loopbench.report.documents.inspect import contents_document

    with output.prints_aside(as_json):
        contents = inspect(target, say=output.say, **options.given(flags))
    output.show(contents, lambda found: contents_document(found, all_ops), as_json)
