"""`loopbench parse`."""

import sys
from pathlib import Path

import click

from loopbench.cli import options, output

FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("parse")
@click.argument("log")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME",
    help="Read only the print with this message; repeat it for several. Use it for a message "
    "that is not found by itself, and --label '' for a print with no message.",
)
@click.option(
    "--plot", type=FILE, help="Draw the order of the prints to a .png, .svg or .pdf file."
)
@click.option("--csv", type=FILE, help="Write every print that was read to a CSV file.")
@click.option("--show-skipped", is_flag=True, help="List the lines that were not read as prints.")
@options.as_json
def command(
    log: str,
    labels: tuple[str, ...],
    plot: Path | None,
    csv: Path | None,
    show_skipped: bool,
    as_json: bool,
) -> None:
    """Read a saved log, and say which print ran ahead.

    LOG holds the output of tf.print or tf.compat.v1.Print. Save one with
    `python program.py 2> print.log`. It may be compressed (gzip, bzip2, xz or zstd), and - reads
    standard input.
    """
    from loopbench.commands.parse import check_outputs, parse_log
    from loopbench.report.export import log_output

    check_outputs(log, plot, csv)
    parsed = parse_log(log, labels)
    if csv:
        log_output.write_csv(parsed, csv)
    if plot:
        from loopbench.report.figures.log_plot import write_plot

        write_plot(parsed, plot)
    if as_json:
        log_output.write_json(parsed, sys.stdout, show_skipped)
    else:
        from loopbench.report.documents.parse import log_document

        output.echo_document(log_document(parsed, show_skipped))
    for written in filter(None, (csv, plot)):
        click.echo(f"Wrote {click.format_filename(written)}", err=True)
