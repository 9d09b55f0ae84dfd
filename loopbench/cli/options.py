"""The flags that several commands share. Each is named as its argument is in Python."""

import re
import tomllib
from collections.abc import Callable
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
            raise click.BadParameter(f"{printable(text)} is not NAME=VALUE. Write it like n=10.")
        params.setdefault(name.strip(), []).extend(_param_values(value.strip()))
    return params or None


def _inputs(_: Any, __: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    inputs: dict[str, str] = {}
    for text in texts:
        name, _equals, file = ("", "", text) if Path(text).is_file() else text.rpartition("=")
        if name.strip() in inputs:
            raise click.BadParameter(f"{printable(text)}: give each input once, as NAME=FILE.npy.")
        inputs[name.strip()] = file.strip()
    return inputs or None


class TakesTarget(click.Command):
    """What follows `--` is a script's own, and `-m MODULE` is a target."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        key = "targets" if self.name == "run" else "target"
        split = args.index("--") if "--" in args else len(args)
        try:
            named = self.make_parser(ctx).parse_args(args[:split])[0]
        except click.NoSuchOption as error:
            ctx.fail(f"{error.format_message()} A script's own options go after `--`.")
        has_target = any(
            isinstance(named.get(k), str | tuple) and named[k] for k in (key, "module")
        )
        left = super().parse_args(ctx, args[:split] if has_target else args)
        own = [*ctx.params["args"], *(args[split + 1 :] if has_target else ())]
        ctx.params["args"] = own or None
        if module := ctx.params.pop("module"):
            if key == "target" and ctx.params[key]:
                ctx.fail("Give a TARGET or -m MODULE. The module's own arguments go after `--`.")
            spelt = f"-m {module}"
            ctx.params[key] = spelt if key == "target" else (*ctx.params[key], spelt)
        if ctx.params[key] is None and not ctx.resilient_parsing:
            ctx.fail("Missing argument 'TARGET'.")
        return left


def _together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def settings(help: str) -> Callable[[F], F]:
    return click.option(
        "-p", "--parallel-iterations", multiple=True, callback=_numbers, metavar="N,...", help=help
    )


def one_setting(help: str) -> Callable[[F], F]:
    return click.option("-p", "--parallel-iterations", callback=_one_number, metavar="N", help=help)


def thread_counts(more_help: str) -> Callable[[F], F]:
    return click.option(
        "--threads",
        multiple=True,
        callback=_numbers,
        metavar="N,...",
        help=f"Inter-op threads, which run separate ops at once. {more_help}",
    )


def budget(help: str) -> Callable[[F], F]:
    return click.option("--budget", type=float, metavar="SECONDS", help=help)


intra_thread_counts = click.option(
    "--intra-threads",
    multiple=True,
    callback=_numbers,
    metavar="N,...",
    help=(
        "Intra-op threads, which share the work of one op. [default: the program's own, or one per "
        "core]"
    ),
)
one_intra_thread_count = click.option(
    "--intra-threads",
    callback=_one_number,
    metavar="N",
    help=(
        "Intra-op threads, which share the work of one op. [default: the program's own, or one per "
        "core]"
    ),
)
one_thread_count = click.option(
    "--threads",
    callback=_one_number,
    metavar="N",
    help=(
        "Inter-op threads, which run separate ops at once. [default: a recorded call's own, or one "
        "per core]"
    ),
)
as_json = click.option(
    "--json",
    "as_json",
    is_flag=True,
    help=(
        "Print the answer as one JSON document, and all else to stderr. `loopbench schema` "
        "describes its keys."
    ),
)
verbose = click.option(
    "--verbose", is_flag=True, help="Print every finding and table, not just the main ones."
)
max_batches = click.option(
    "--max-batches",
    type=int,
    metavar="N",
    help=(
        "Stop an input pipeline after N batches. [default: 1000; `check`, and a run of a script, "
        "also stop after a sixtieth of --timeout]"
    ),
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder to save the run in. [default: results/<time>-<name>]",
)
resume = click.option("--resume", is_flag=True, help="Finish the interrupted run in --out.")
ops = click.option(
    "--ops",
    is_flag=True,
    help="Use the order of the ops in --scope, not that of the program's prints.",
)
iterations = click.option(
    "--iterations",
    callback=_one_number,
    metavar="N",
    help="Stop each loop after N iterations. [default: only in a long call]",
)
target = click.argument("target", required=False, metavar="TARGET [-- SCRIPT'S ARGUMENTS]")
source = _together(
    click.option(
        "-m", "module", metavar="MODULE", help="Run this module as the target, as python -m does."
    ),
    click.option(
        "--arg",
        "args",
        multiple=True,
        metavar="WORD",
        help="One argument for the script, as after `--`, but more flags may follow. Repeatable.",
    ),
    click.option(
        "--input",
        "inputs",
        multiple=True,
        callback=_inputs,
        metavar="NAME=FILE",
        help=(
            "A .npy or .npz file for a tensor argument, placeholder or model input. Repeatable. "
            "With no NAME, an .npz gives all its arrays, and a .npy the only input."
        ),
    ),
    click.option(
        "--signature",
        metavar="NAME",
        help="Which signature of a SavedModel to call. [default: serving_default]",
    ),
    click.option(
        "--to-end",
        is_flag=True,
        default=None,
        help=(
            "Run a script for real, to its end, and keep what it writes. Otherwise its writes are "
            "thrown away, and it is stopped once it only repeats the same calls."
        ),
    ),
    click.option(
        "--allow-network",
        is_flag=True,
        default=None,
        help="Let the program use the network in every repeat, not just in its first run.",
    ),
    click.option(
        "--in-place",
        is_flag=True,
        default=None,
        help=(
            "Let the program and all its repeats change your real files. This is for a machine "
            "that cannot protect them."
        ),
    ),
    click.option(
        "--mode",
        multiple=True,
        callback=_modes,
        metavar="MODE",
        help=(
            "How to run the program: session (in a tf.compat.v1.Session), function (as a "
            "tf.function) or eager. `run` takes several, with commas. [default: the function's "
            "kind decides]"
        ),
    ),
    click.option(
        "--param",
        "params",
        multiple=True,
        callback=_params,
        metavar="NAME=VALUE",
        help=(
            "A keyword argument for the program's function, read as TOML where it can be. "
            "Repeatable. With n=10,100, `run` tries both."
        ),
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**31 - 1),
        metavar="N",
        help=(
            "The seed for random ops and shuffles that have none, for Python's and NumPy's "
            "generators, and for loopbench's own choices, such as the order of timing. [default: 0]"
        ),
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=(
            "The time limit for each job (a process that runs the program). [default: 60, and "
            "more once a slow call has been seen to end; none for a script's first run]"
        ),
    ),
)
program = _together(
    source,
    click.option(
        "--call",
        metavar="NAME",
        help=(
            "Which tf.function, Session.run or input pipeline to use: its name as `record` lists "
            "it, or FILE:LINE. [default: the one with the most time in loops]"
        ),
    ),
    click.option("--scope", metavar="A,B", help="Use only the loops and ops in these name scopes."),
)
tolerance = _together(
    click.option(
        "--rtol",
        type=float,
        metavar="X",
        help=(
            "The relative tolerance within which a result counts as the same. [default: 1e-4 for "
            "float32, 1e-9 for float64, 1e-2 for 16-bit floats]"
        ),
    ),
    click.option(
        "--atol",
        type=float,
        metavar="X",
        help=(
            "The absolute tolerance, added to the relative one. [default: rtol times the array's "
            "median magnitude]"
        ),
    ),
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
