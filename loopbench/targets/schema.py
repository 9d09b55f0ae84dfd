"""The keys of an experiment file and the values that each may take."""

import json
import os
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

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


_LISTED = BeforeValidator(_listed)
_TOO_LOW = "TensorFlow needs 1 or more. Use 1 to run one iteration at a time."
ParallelIterations = Annotated[int, _whole(MOST_PARALLEL_ITERATIONS, _TOO_LOW)]
Threads = Annotated[int, _whole(MOST_THREADS)]
Count = Annotated[int, _whole(MOST_CALLS)]
Plain = Annotated[Any, AfterValidator(_plain)]
Seconds = Annotated[float, Field(allow_inf_nan=False, ge=0)]
ScopeList = Annotated[
    str, BeforeValidator(lambda v: ",".join(map(str, v)) if type(v) is list else v)
]


class StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Grid(StrictTable):
    """Every list is crossed with every other."""

    parallel_iterations: Annotated[list[ParallelIterations], _LISTED] | None = None
    threads: Annotated[list[Threads], _LISTED] | None = None
    intra_threads: Annotated[list[Threads], _LISTED] | None = None
    mode: Annotated[list[Annotated[Mode, BeforeValidator(_mode)]], _LISTED] | None = None
    params: dict[str, Annotated[list[Plain], _LISTED]] = {}


class Expectation(StrictTable):
    """What must hold at every setting that matches `when`."""

    when: dict[str, Annotated[list[Plain], _LISTED]] = {}
    says: str = ""  # a finding, which is reported only if the outcomes were checked and held
    result: Plain = None
    prints: dict[str, list[Plain]] | None = None
    in_order: Annotated[list[str], _LISTED] | None = None
    follows: dict[str, str] | None = None
    allowed: int | None = None
    distinct_orders: int | None = None
    verdict: (
        Annotated[str, BeforeValidator(_lowercase), Field(pattern="^(faster|slower|same)$")] | None
    ) = None
    delivered: int | None = None
    max_displacement: int | None = None
    duplicated: int | None = None
    lost: int | None = None
    paired: bool | None = None
    repeatable: bool | None = None

    def outcomes(self) -> dict[str, Any]:
        return self.model_dump(exclude={"when", "says"}, exclude_none=True)


class Options(Grid):
    """The keys that a flag can override."""

    calls: Count | None = None
    scope: ScopeList | None = None
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    budget: Seconds | None = None
    max_batches: Count | None = None
    time_prints: bool = True
    args: Annotated[list[str], BeforeValidator(_words)] = []  # a script's own
    inputs: Annotated[
        dict[str, str], BeforeValidator(lambda v: {"": v} if type(v) is str else v)
    ] = {}
    call: str | None = None
    signature: str | None = None
    to_end: bool = False
    allow_network: bool = False
    in_place: bool = False


class Experiment(Options):
    name: Annotated[str, Field(min_length=1)]
    program: Annotated[str, AfterValidator(_program)]
    shows: str = ""
    also: list[Grid] = []
    expect: list[Expectation] = []
