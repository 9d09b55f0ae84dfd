"""The flags that several commands share. Each one's name is that of the workflow's argument."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from loopbench.report.text import printable

F = TypeVar("F", bound=Callable[..., Any])


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[,\s]+", text) if word]


def _number(word: str) -> Any:
    """What is no whole number stays as typed, for the experiment's own check to refuse."""
    return int(word) if re.fullmatch(r"[+-]?\d{1,30}", word) else word


def _numbers(_: Any, __: Any, texts: tuple[str, ...]) -> list[Any] | None:
    return [_number(word) for text in texts for word in _words(text)] if texts else None


def _one_number(_: Any, __: Any, text: str | None) -> Any:
    return None if text is None else _number(text.strip())


def _modes(_: Any, __: Any, texts: tuple[str, ...]) -> list[str] | None:
    return [word for text in texts for word in _words(text)] if texts else None


def _param_values(text: str) -> list[Any]:
    spelt = text.lower() if set(_words(text.lower())) <= {"true", "false"} else text
    try:
        return tomllib.loads(f"values = [{spelt}]")["values"] or [text]
    except (tomllib.TOMLDecodeError, RecursionError):
        return [text]


def _params(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, list[Any]] | None:
    params: dict[str, list[Any]] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"{printable(text)} is not NAME=VALUE; write n=10, say.")
        params.setdefault(name.strip(), []).extend(_param_values(value.strip()))
    return params or None


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def windows(help: str) -> Callable[[F], F]:
    return click.option(
        "-p", "--parallel-iterations", multiple=True, callback=_numbers, metavar="N,...", help=help
    )


def one_window(help: str) -> Callable[[F], F]:
    return click.option("-p", "--parallel-iterations", callback=_one_number, metavar="N", help=help)


thread_counts = click.option(
    "--threads", multiple=True, callback=_numbers, metavar="N,...", help="Inter-op threads."
)
intra_thread_counts = click.option(
    "--intra-threads",
    multiple=True,
    callback=_numbers,
    metavar="N,...",
    help="Intra-op threads. [default: the program's own, or one a core]",
)
one_intra_thread_count = click.option(
    "--intra-threads",
    callback=_one_number,
    metavar="N",
    help="Intra-op threads. [default: the program's own, or one a core]",
)
one_thread_count = click.option(
    "--threads", callback=_one_number, metavar="N", help="Inter-op threads."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
verbose = click.option(
    "--verbose", is_flag=True, help="Print every finding, not just the main ones."
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The run's folder. [default: a new one in results/]",
)
ops = click.option(
    "--ops", is_flag=True, help="Order the ops in scope, even if the program prints."
)
budget = click.option(
    "--budget", type=float, metavar="SECONDS", help="Time to spend on timing; 0 skips it."
)
program = _together(
    click.option(
        "--mode", multiple=True, callback=_modes, metavar="MODE", help="session, function or eager."
    ),
    click.option(
        "--param",
        "params",
        multiple=True,
        callback=_params,
        metavar="NAME=VALUE",
        help="A param of the program. Repeatable.",
    ),
    click.option("--scope", metavar="A,B", help="Only the loops and ops in these scopes."),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**31 - 1),
        help="For unseeded random ops and shuffles. [default: 0]",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="Of one job. [default: 60]"),
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def echo_answer(answer: Any, lines: Iterable[str], as_json: bool, *problems: str | None) -> None:
    """The lines already name the problems. Beside JSON, they go to stderr."""
    if as_json:
        echo_json(answer.to_json())
    echo_lines(filter(None, problems) if as_json else lines, err=as_json)


def echo_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def echo_lines(lines: Iterable[str], err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)
