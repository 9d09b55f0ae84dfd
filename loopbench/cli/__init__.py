"""The `loopbench` command: a file for each command, and one place where errors are caught.

A command calls its function in `commands`, and hands the answer to `output.show`.
"""

import errno
import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

import click

from loopbench.errors import InternalError, LoopbenchError, own_fault, wants_traceback
from loopbench.report.text import printable

COMMANDS = (
    "run",
    "report",
    "compare",
    "parse",
    "orders",
    "replay",
    "check",
    "explain",
    "tune",
    "inspect",
    "record",
    "schema",
)
INTERRUPTED = 130
_FIXES = {
    errno.EACCES: "Check that you may read it, or write to its folder.",
    errno.EROFS: "Choose a folder on a disk that you can write to.",
    errno.ENOSPC: "Free some space on that disk.",
}
_EPILOG = """\b
Exit status:
  0    The command is done.
  1    It found something wrong: a failed job, a broken expectation, a
       forbidden order, or a result that varies.
  2    The input is bad, a file cannot be read or written, or a repeat was
       refused the network.
  3    loopbench itself failed; the fault is not in your program or input.
  130  It was interrupted.

\b
Environment variables:
  LOOPBENCH_HOST               The name that a run stores for this machine.
  LOOPBENCH_FRESH_PROCESSES=1  Start a new interpreter for each job.
  LOOPBENCH_TRACEBACK=1        Show the traceback when loopbench itself fails.
"""


class Commands(click.Group):
    """Imports a command's module only when it is used, so that start-up stays quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"loopbench.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LoopbenchError as error:
            message, status = str(error), error.exit_status
        except KeyboardInterrupt as error:
            message = " ".join(["Interrupted.", *getattr(error, "__notes__", [])])
            status = INTERRUPTED
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly when the reader of a pipe has gone
            message, status = " ".join([_refusal(error), *getattr(error, "__notes__", [])]), 2
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            if wants_traceback():
                raise
            message, status = _own_failure(error), InternalError.exit_status
        click.echo(printable(message), err=True)
        sys.exit(status)


def _refusal(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    fix = _FIXES.get(error.errno or 0, "")
    return f"{place}{error.strerror or error}. {fix}".strip()


def _own_failure(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{error!r:.300} at {Path(place.filename).name}:{place.lineno}"
    return (
        f"{own_fault('finish this command', cause)}. Any jobs that finished are kept. "
        "To report it, repeat the command with LOOPBENCH_TRACEBACK=1."
    )


@click.group(cls=Commands, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="loopbench")
def main() -> None:
    """Experiments on concurrency in TensorFlow's control flow.

    Start with `loopbench run` for the shipped suite. For a loop of your own,
    `loopbench explain script.py -- ITS ARGUMENTS` says why it is slow, and `tune` makes it faster.
    Giving loopbench a target runs its code.
    """
