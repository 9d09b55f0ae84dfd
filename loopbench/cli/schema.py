"""`loopbench schema`."""

import click

from loopbench.cli import COMMANDS, output

NAMES = (*(name for name in COMMANDS if name != "schema"), "plan", "experiment", "tables")


@click.command("schema")
@click.argument("name", type=click.Choice(NAMES), required=False, metavar="[NAME]")
def command(name: str | None) -> None:
    """Describe every key of a command's JSON, as a JSON Schema.

    \b
    NAME is a command, for what it prints with --json, or one of these:
      plan        what `run --dry-run --json` prints
      experiment  the keys of an experiment file
      tables      the columns of the CSV and Parquet files

    With no NAME, the names are listed. A value that is unknown, or was not measured, is null. So
    is a figure that is not finite. In Python, an answer has the same keys in `to_json()`.
    """
    if name is None:
        click.echo("\n".join(NAMES))
        return
    from loopbench.commands.schema import schema

    output.echo_json(schema(name))
