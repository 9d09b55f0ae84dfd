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
    help="Read only the print with this message; repeat it for several. It also reads a print "
    "that was skipped as prose, code, logging or Python's output, such as `x[0]:[1]`, "
    "`INFO x: 3` or `x: [1, 2]`. For a print with no message, give --label '' (in Windows "
    "PowerShell, --label=) and name the others too.",
)
@click.option(
    "--plot",
    type=FILE,
    help="Draw the order of the prints to a .png, .svg or .pdf file, with a row for each of up "
    "to 40 labels.",
)
@click.option(
    "--csv",
    type=FILE,
    help="Write every record to a CSV file, with the columns line, label, iteration, value (if "
    "there is only one), values (a JSON list) and truncated.",
)
@click.option(
    "--show-skipped",
    is_flag=True,
    help="List the lines that were not read as prints; with --json, as `skipped`.",
)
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
    `python program.py 2> print.log`, and keep standard output out of it if you can. It is UTF-8,
    or UTF-16 with a byte-order mark. It may be compressed (gzip, bzip2, xz or zstd), and - reads
    standard input. It may hold up to 1 GiB of text, if that fits in memory.

    A print's label is its message, without a final : or =. `i:[3]` and `i: 3` are always read.
    `load 3` is read if it repeats with changing values, as often as the other prints.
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
