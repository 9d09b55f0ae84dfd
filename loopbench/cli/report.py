"""`loopbench report`."""

import click

from loopbench.cli import options


@click.command("report")
@click.argument("run")
@options.verbose
@options.as_json
def command(run: str, verbose: bool, as_json: bool) -> None:
    """Rebuild a run's report, plots, CSV and trace.

    RUN is the folder that `loopbench run`, `explain` or `tune` wrote. The run need not have
    finished. Nothing is measured again.
    """
    from loopbench.commands.report import rewrite, rewrite_tuning
    from loopbench.report.terminal.explain import explanation_lines
    from loopbench.report.terminal.run import partial, summary
    from loopbench.report.terminal.tune import tuning_lines

    if tuned := rewrite_tuning(run):
        tuning, files = tuned
        if as_json:
            options.echo_json({"run": run, "partial": tuning.partial, "files": [*map(str, files)]})
        else:
            options.echo_lines(tuning_lines(tuning, verbose))
        return
    findings, answer, files = rewrite(run)
    if as_json:
        written = list(map(str, files))
        options.echo_json({"run": run, "partial": findings.partial, "files": written})
        options.echo_lines(partial(findings), err=True)
    elif answer:
        options.echo_lines([*partial(findings), *explanation_lines(answer.explanation, verbose)])
    else:
        options.echo_lines(summary(findings, verbose))
