"""What a run set out to measure, and with what. It holds no user name, path or argument."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    field_serializer,
    model_validator,
)

from loopbench.execution import machine
from loopbench.protocol.files import RUN_FORMAT
from loopbench.protocol.levers import Asked
from loopbench.targets.grid import Block, Name, blocks
from loopbench.targets.resolving import Target
from loopbench.targets.schema import Experiment
from loopbench.targets.validation import require_seed


def _digest(args: list[str], salt: str) -> str:
    """It is slow and salted, so that a short password cannot be found by trying them all."""
    slow = hashlib.scrypt(json.dumps(args).encode(), salt=salt.encode(), n=1 << 14, r=8, p=1)
    return f"{salt}:{slow.hex()[:32]}"


class PlannedExperiment(BaseModel):
    name: Name
    experiment: Experiment
    digest: str | None  # of the program's source
    blocks: Annotated[list[Block], Field(min_length=1)]
    args_digest: str | None = None  # of a script's arguments, which may be secrets

    @model_validator(mode="after")
    def _digest_args(self) -> Self:
        if self.experiment.args and not self.args_digest:
            self.args_digest = _digest(self.experiment.args, secrets.token_hex(8))
        return self

    @field_serializer("experiment", mode="wrap")
    def _without_args(
        self, experiment: Experiment, serialise: SerializerFunctionWrapHandler
    ) -> Any:
        return serialise(experiment.model_copy(update={"args": []}))

    def had_args(self, args: list[str]) -> bool:
        if not self.args_digest:
            return not args
        return self.args_digest == _digest(args, self.args_digest.partition(":")[0])

    @cached_property
    def intra_baselines(self) -> dict[str, str]:
        """By name: for each block that differs from an earlier one only in intra-op threads, the
        first of those."""
        firsts: dict[str, str] = {}
        found = {
            block.name: firsts.setdefault(
                json.dumps([block.mode, block.params, block.threads]), block.name
            )
            for block in self.blocks
        }
        return {name: first for name, first in found.items() if name != first}


def _has_cores(hardware: dict[str, Any]) -> dict[str, Any]:
    if type(hardware.get("cores")) is not int:
        raise ValueError("it has no number of cores")
    return hardware


class Manifest(BaseModel):
    format: int = RUN_FORMAT
    command: str = "run"
    created: str
    seed: int
    versions: dict[str, str | None]
    hardware: Annotated[dict[str, Any], AfterValidator(_has_cores)]
    experiments: list[PlannedExperiment]
    tuning: Asked | None = None

    def changes(self, now: "Manifest") -> Iterator[str]:
        """The fields that differ and would make new jobs incomparable with the finished ones."""
        yield from _changed("the command", self.command, now.command)
        yield from _changed(
            "the TensorFlow version", *(m.versions.get("tensorflow") for m in (self, now))
        )
        yield from _changed("seed", self.seed, now.seed)
        if self.tuning and now.tuning:
            yield from _changed("levers", self.tuning.levers, now.tuning.levers)
            yield from _changed("any_random", self.tuning.any_random, now.tuning.any_random)
            for key, value in self.tuning.tolerance:
                yield from _changed(key, value, getattr(now.tuning.tolerance, key))
        for key in ("processor", "cores"):
            yield from _changed(f"the machine's {key}", self.hardware.get(key), now.hardware[key])
        names = [[planned.experiment.name for planned in m.experiments] for m in (self, now)]
        if names[0] != names[1]:
            yield from _changed("the list of experiments", *names)
            return
        for old, new in zip(self.experiments, now.experiments, strict=True):
            before, after = (
                planned.experiment.model_dump(exclude=_MAY_CHANGE) for planned in (old, new)
            )
            for key in before:
                yield from _changed(
                    f"{key} of the experiment {old.experiment.name}", before[key], after[key]
                )
            if not old.had_args(new.experiment.args):
                yield f"the arguments of {old.experiment.program} have changed"
            if old.digest != new.digest:
                yield f"the source of the program {old.experiment.program} has changed"


_MAY_CHANGE: dict[str, Any] = dict.fromkeys(
    ("timeout", "budget", "shows", "allow_network", "in_place", "args"), True
) | {"expect": {"__all__": {"says"}}}


def _changed(field: str, before: Any, after: Any) -> Iterator[str]:
    was, now = (json.dumps(value, ensure_ascii=False) for value in (before, after))
    if was != now:
        yield f"{field} was {was[:120]} and is now {now[:120]}"


def plan(
    targets: Sequence[Target],
    seed: int,
    command: str = "run",
    environment: machine.Environment | None = None,
) -> Manifest:
    require_seed(seed)
    versions, hardware = environment or machine.environment()
    experiments: list[PlannedExperiment] = []
    for number, target in enumerate(targets, 1):
        name = re.sub(r"[^a-z0-9_]+", "_", target.experiment.name.lower())[:40]
        name = f"{name}-e{number}" if any(other.name == name for other in experiments) else name
        planned = blocks(target.experiment, hardware["cores"], name)
        experiments.append(
            PlannedExperiment(
                name=name, experiment=target.experiment, digest=target.digest(), blocks=planned
            )
        )
    return Manifest(
        command=command,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=seed,
        versions=versions,
        hardware=hardware,
        experiments=experiments,
    )
