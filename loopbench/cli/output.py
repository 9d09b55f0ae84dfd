"""How every command prints: its answer on stdout, and all else on stderr."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import click

from loopbench.report.text import printable

if TYPE_CHECKING:
    from loopbench.report.document import Document


class HasJson(Protocol):
    def to_json(self) -> dict[str, Any]: ...


A = TypeVar("A", bound=HasJson)


def show(
    answer: A,
    document_of: Callable[[A], "Document"],
    as_json: bool,
    verbose: bool = False,
    problems: Iterable[str | None] = (),
) -> None:
    """The document already names the problems. Beside JSON, they go to stderr."""
    if as_json:
        echo_json(answer.to_json())
        for problem in filter(None, problems):
            say(problem)
    else:
        echo_document(document_of(answer), verbose)


def echo_document(document: "Document", verbose: bool = False) -> None:
    from loopbench.report.terminal import terminal_lines  # --help has no need of it

    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows has few characters
    for line in terminal_lines(document, verbose):
        click.echo(line.encode(encoding, "backslashreplace").decode(encoding))


def echo_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def say(text: str) -> None:
    """Tells the user what is happening."""
    click.echo(printable(text), err=True)


def prints_aside(as_json: bool) -> contextlib.AbstractContextManager[Any]:
    """Beside JSON, what a script prints goes to stderr."""
    return contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext()
