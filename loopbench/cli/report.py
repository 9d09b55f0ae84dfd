"""`loopbench report`."""

import click

from loopbench.cli import options, output


@click.command("report")
@click.argument("run")
@options.verbose
@options.as_json
def command(run: str, verbose: bool, as_json: bool) -> None:
    """Rebuild a run's report, plots, CSV and trace.

    RUN is the folder that `loopbench run`, `explain` or `tune` wrote. The run need not have
    finished. Nothing is measured again.
    """
    from loopbench.commands.report import rewrite
    from loopbench.findings.json_forms import ReportJson

    answer, document, files = rewrite(run)
    if not as_json:
        output.echo_document(document, verbose)
        return
    output.echo_json(ReportJson(run, answer.partial, files).to_json())
    if answer.partial:
        output.say("This run is partial. Repeat its command with --resume to complete it.")
