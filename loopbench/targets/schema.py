"""The keys of an experiment file and the values that each may take."""

import json
import os
import shlex
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    WithJsonSchema,
)

from loopbench.errors import did_you_mean
from loopbench.protocol.evidence import Mode

MOST_PARALLEL_ITERATIONS = 1_000_000
MOST_THREADS = 1024
MOST_CALLS = 10_000_000
MODES = ("session", "function", "eager")


def shown(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)[:80]


def _whole(most: int, too_low: str = "use 1 or more.") -> BeforeValidator:
    def check(value: Any) -> int:
        if type(value) is not int:
            raise ValueError(f"has {shown(value)}; use a whole number from 1 to {most:,}.")
        if value < 1:
            raise ValueError(f"has {value}; {too_low}")
        if value > most:
            raise ValueError(f"has {value:,}; the limit is {most:,}. Use a smaller number.")
        return value

    return BeforeValidator(check)


def _listed(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple, range)) else [value]
    if not values:
        raise ValueError("is an empty list; give at least one value.")
    return values


def _mode(value: Any) -> str:
    if (name := str(value).strip().lower()) not in MODES:
        hint = did_you_mean(name, MODES)
        raise ValueError(f"has {shown(value)}; use session, function or eager.{hint}")
    return name


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(
            f"has {shown(value)}; use finite numbers, text, true, false, or lists of those."
        ) from None


def _program(value: str) -> str:
    if not value.strip():
        raise ValueError("is empty; name a script, or write file.py:function.")
    return value.strip()


def _words(value: Any) -> Any:
    if isinstance(value, str):
        return shlex.split(value)
    plain = isinstance(value, (list, tuple)) and all(
        isinstance(word, (str, int, float, os.PathLike)) for word in value
    )
    if not plain:
        raise ValueError(f'has {shown(value)}; list the words, as in ["--epochs", "1"].')
    return list(map(str, value))


def _lowercase(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


class _OneOrList(BeforeValidator):
    """Tells `loopbench schema experiment` too that one value needs no brackets."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        as_list = handler(schema)
        return {"anyOf": [as_list, as_list.get("items", {})]}


def _text_or(kind: str) -> WithJsonSchema:
    return WithJsonSchema({"type": ["string", kind]})


_LISTED = _OneOrList(_listed)
_TOO_LOW = "TensorFlow needs 1 or more. Use 1 to run one iteration at a time."
ParallelIterations = Annotated[int, _whole(MOST_PARALLEL_ITERATIONS, _TOO_LOW)]
Threads = Annotated[int, _whole(MOST_THREADS)]
Count = Annotated[int, _whole(MOST_CALLS)]
Plain = Annotated[Any, AfterValidator(_plain)]
Seconds = Annotated[float, Field(allow_inf_nan=False, ge=0)]
ScopeList = Annotated[
    str,
    BeforeValidator(lambda v: ",".join(map(str, v)) if type(v) is list else v),
    _text_or("array"),
]


class StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Grid(StrictTable):
    """Every list is crossed with every other."""

    parallel_iterations: Annotated[list[ParallelIterations], _LISTED] | None = None
    """The values to try, from 1 to 1,000,000. By default 1, 2, 4, 10, 16 and 32. Every combination
    of this key, `threads`, `intra_threads`, `mode` and `params` is one setting."""
    threads: Annotated[list[Threads], _LISTED] | None = None
    """The counts of inter-op threads, up to 1,024, in place of the program's own choice. By default
    a recorded call's own, or one a core."""
    intra_threads: Annotated[list[Threads], _LISTED] | None = None
    """The counts of intra-op threads, up to 1,024. Each is also compared with the first. By default
    the program's own, or one a core."""
    mode: Annotated[list[Annotated[Mode, BeforeValidator(_mode)]], _LISTED] | None = None
    """How to run a function. By default its kind decides."""
    params: dict[str, Annotated[list[Plain], _LISTED]] = {}
    """The function's keyword arguments. Each item of a list is tried, so write a list that is one
    value as [[1, 2]]."""


class Expectation(StrictTable):
    """What must hold at every setting that matches `when`."""

    when: dict[str, Annotated[list[Plain], _LISTED]] = {}
    """The settings at which it must hold; all by default. It may name `mode`, `threads`,
    `intra_threads`, `parallel_iterations` and params, each with a value or a list."""
    says: str = ""
    """The expectation in your own words. It leads the findings if it held at some setting and broke
    at none."""
    result: Plain = None
    """Every result equals this, floats to six digits. A table need name only some of the result's
    keys."""
    prints: dict[str, list[Plain]] | None = None
    """Every call prints these values under these labels, listed by iteration, as in { i = [0, 2], x
    = [] }."""
    in_order: Annotated[list[str], _LISTED] | None = None
    """Each of these labels is printed in the order of the iterations."""
    follows: dict[str, str] | None = None
    """With { x = "i" }, `x` is never printed before the `i` of the same iteration."""
    allowed: int | None = None
    """This many orders can happen."""
    distinct_orders: int | None = None
    """This many orders came up."""
    verdict: (
        Annotated[str, BeforeValidator(_lowercase), Field(pattern="^(faster|slower|same)$")] | None
    ) = None
    """The setting is `faster`, `slower` or the `same`, against the lowest parallel_iterations."""
    delivered: int | None = None
    """An input pipeline delivers this many samples."""
    max_displacement: int | None = None
    """The furthest that a pipeline's sample arrives from its place in the source."""
    duplicated: int | None = None
    """This many of a pipeline's arrivals are beyond what its source holds."""
    lost: int | None = None
    """This many samples of a pipeline's source never arrive."""
    paired: bool | None = None
    """Whether the tensors of each of a pipeline's samples stay together."""
    repeatable: bool | None = None
    """Whether every reading of a pipeline is the same."""

    def outcomes(self) -> dict[str, Any]:
        return self.model_dump(exclude={"when", "says"}, exclude_none=True)


class Options(Grid):
    """The keys that a flag can override."""

    calls: Count | None = None
    """How many calls of each setting have their prints and results captured, up to 10,000,000. By
    default 3 to 120, about half a second's worth."""
    scope: ScopeList | None = None
    """The name scopes of the loops that take the setting, and of the ops that are plotted; as a
    list, or with commas between them."""
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    """The seconds that one job may take; 60 by default. It is raised once a slow call has been seen
    to end."""
    budget: Seconds | None = None
    """The most seconds to spend on timing the whole experiment; 30 by default. 0 skips timing."""
    max_batches: Count | None = None
    """The batches after which an input pipeline is stopped; 1,000 by default."""
    time_prints: bool = True
    """False takes the prints out of the graph that is timed."""
    args: Annotated[list[str], BeforeValidator(_words), _text_or("array")] = []
    """A script's own arguments, as a list or as one line for a shell."""
    inputs: Annotated[
        dict[str, str],
        BeforeValidator(lambda v: {"": v} if type(v) is str else v),
        _text_or("object"),
    ] = {}
    """The .npy or .npz file for each input, as in { x = "batch.npy" }; or one file, for all."""
    call: str | None = None
    """Which of a script's calls to measure. By default the one with the most time in loops."""
    signature: str | None = None
    """Which signature of a SavedModel to call; serving_default by default."""
    to_end: bool = False
    """Whether to run a script for real, to its end, and keep what it writes."""
    allow_network: bool = False
    """Whether every repeat may use the network."""
    in_place: bool = False
    """Whether the program and all its repeats may change your real files."""


class Experiment(Options):
    name: Annotated[str, Field(min_length=1)]
    """The experiment's name in the report. By default that of the file."""
    program: Annotated[str, AfterValidator(_program)]
    """A script, `-m module`, a model, a recording, file.py:function or module:function. Paths start
    from the experiment file's folder."""
    shows: str = ""
    """A few sentences of your own for the report."""
    also: list[Grid] = []
    """Further settings. Each table takes the keys that it lacks from the main part of the file."""
    expect: list[Expectation] = []
    """What must hold. A broken expectation makes the exit status 1, and one that the evidence
    cannot settle neither holds nor breaks."""
