"""Validates keys and values, and words each problem as its place, its cause and its fix."""

import math
from typing import Any, TypeVar

from pydantic import ValidationError

from loopbench.errors import InputError, did_you_mean
from loopbench.protocol.levers import Tolerance
from loopbench.targets.schema import (
    MOST_PARALLEL_ITERATIONS,
    Expectation,
    Experiment,
    Grid,
    StrictTable,
    shown,
)

T = TypeVar("T", bound=StrictTable)
_INNER: dict[str, type[StrictTable]] = {"also": Grid, "expect": Expectation}
_MOST_PROBLEMS = 5


def validated(model: type[T], data: dict[str, Any], place: str = "") -> T:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(_problem(model, dict(detail)) for detail in error.errors())
        lead = f"{place}: " if place else ""
        raise InputError("\n".join([lead + text for text in problems][:_MOST_PROBLEMS])) from None


def _problem(model: type[StrictTable], error: dict[str, Any]) -> str:
    parts = [part for part in error["loc"] if isinstance(part, str)]
    key = ".".join(parts)
    if error["type"] == "extra_forbidden":
        inner = _INNER.get(parts[0]) if len(parts) > 1 else None
        known = list((inner or model).model_fields)
        if inner and parts[-1] in Experiment.model_fields:
            return f"{parts[-1]} is inside [[{parts[0]}]]. Move it above the first table."
        hint = did_you_mean(parts[-1], known)
        hint = hint or f" The keys are {', '.join(known)}; a program's own go under [params]."
        return f"{key} is not a key of an experiment.{hint}"
    if error["type"] == "missing":
        return f'{key} is missing. Add a line such as program = "file.py:function".'
    if error["type"] == "value_error":
        return f"{key} {error['ctx']['error']}"
    if key in _INNER and error["type"] == "list_type":
        return f"{key} must be written as [[{key}]], with two brackets."
    return f"{key} has {shown(error['input'])}; {error['msg'].replace('Input', 'it', 1)}."


def require_seed(seed: Any) -> None:
    if type(seed) is not int or not 0 <= seed < 2**31:
        raise InputError(f"seed is {seed!r}; use a whole number from 0 to {2**31 - 1:,}.")


def require_iterations(iterations: Any) -> None:
    if iterations is not None and (type(iterations) is not int or not 2 <= iterations < 2**31):
        raise InputError(f"iterations is {iterations!r}; use a whole number from 2, such as 64.")


def require_parallel_iterations(parallel_iterations: Any) -> None:
    if parallel_iterations is None:
        return
    if type(parallel_iterations) is not int or not (
        1 <= parallel_iterations <= MOST_PARALLEL_ITERATIONS
    ):
        raise InputError(
            f"parallel_iterations is {parallel_iterations!r}; use one whole number from 1 to "
            f"{MOST_PARALLEL_ITERATIONS:,}, or leave it out for the program's own."
        )


def tolerance_of(**given: float | None) -> Tolerance:
    for name, value in given.items():
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InputError(f"{name} is {value!r}; use a number that is 0 or more, such as 1e-5.")
    return Tolerance(**given)
