"""The words on a command line that name a program at one setting, as `replay` takes them."""

import json
from pathlib import Path
from typing import Any

from loopbench.targets.grid import Block
from loopbench.targets.resolving import ARRAY_INPUT, Kind, Target
from loopbench.targets.schema import Experiment


def replay_arguments(
    target: Target,
    block: Block,
    seed: int,
    parallel_iterations: int | None,
    iterations: int | None = None,
    bare: bool = False,
) -> tuple[str, ...]:
    """All but --order, or none if only Python can name the target. `bare` is as in `spelling`."""
    if not (named := target.spelling(bare)):
        return ()
    call = block.call
    flags = [
        ("-p", parallel_iterations),
        ("--iterations", iterations),
        ("--mode", block.mode),
        *(("--param", f"{name}={_as_toml(value)}") for name, value in block.params.items()),
        ("--scope", target.experiment.scope),
        ("--call", call and (call.others or target.is_script) and call.name),
        ("--seed", seed),
    ]
    return (*named, *(word for flag, value in flags if value for word in (flag, str(value))))


def _as_toml(value: Any) -> str:
    """--param reads TOML, which differs from JSON in its tables and in how it escapes an emoji."""
    if isinstance(value, dict):
        pairs = (f"{_as_toml(key)} = {_as_toml(held)}" for key, held in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def stored_target(experiment: Experiment) -> Target:
    """As much of a target as a run holds, which is enough for its bare spelling."""
    program = experiment.program
    inputs = {
        name: file if file == ARRAY_INPUT else Path(file)
        for name, file in experiment.inputs.items()
    }
    kind: Kind = "function" if ":" in program else "model"
    if program.startswith("-m "):
        kind = "module"
    elif program.lower().endswith(".py"):
        kind = "script"
    return Target(experiment, Path(), kind, program.removeprefix("-m "), inputs)
