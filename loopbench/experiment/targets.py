"""Finds the experiments that a TARGET names, and applies the flags that override them."""

import hashlib
import inspect
import os
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopbench.errors import InputError, did_you_mean
from loopbench.experiment.schema import Experiment, Options
from loopbench.experiment.validation import validated
from loopbench.protocol.evidence import Mode

_PACKAGE = Path(__file__).parent.parent
_MOST_BYTES = 1 << 20
_SETTING_KEYS = ("mode", "parallel_iterations", "threads", "intra_threads")
TargetName = str | os.PathLike[str] | Callable[..., Any]


@dataclass(frozen=True)
class Target:
    experiment: Experiment  # its program is a bare file name or a module: no folders
    root: Path  # the folder that holds the program's file

    def digest(self) -> str | None:
        """Of the program's source, where it can be found without importing anything."""
        place = self.experiment.program.rpartition(":")[0]
        file = self.root / place
        if not place.endswith(".py"):
            home = _PACKAGE.parent if place.startswith("loopbench.") else self.root
            file = home / f"{place.replace('.', '/')}.py"
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None


def shipped() -> dict[str, Path]:
    in_wheel = _PACKAGE / "experiments"
    folder = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "experiments"
    files = sorted(
        folder.glob("*.toml"), key=lambda f: (f.stem in _NEIGHBOURS, _LESSONS.get(f.stem, f.stem))
    )
    return {file.stem: file for file in files}


# The suite reads as a lesson: counters first, then real work, then the neighbouring traps.
_LESSONS = {"counter": "1", "counter_tensor_pruned": "2", "counter_tensor": "3"}
_NEIGHBOURS = ("batch_order", "scoped_training")


def resolve(names: Sequence[TargetName], **overrides: Any) -> list[Target]:
    """No names give the shipped suite. An override of None is none."""
    given = {key: value for key, value in overrides.items() if value is not None}
    flags = validated(Options, given)
    found = [t for name in names or shipped().values() for t in _targets_of(name)]
    targets: dict[str, Target] = {}
    for number, target in enumerate(found):
        if target not in found[:number]:
            name = target.experiment.name
            name = f"{name}-{number + 1}" if name in targets else name
            targets[name] = Target(_overridden(target.experiment, flags, name), target.root)
    return list(targets.values())


def _targets_of(name: TargetName) -> list[Target]:
    if isinstance(name, (str, os.PathLike)):
        return _targets(os.fspath(name))
    if not callable(name):
        raise InputError(f"{name!r:.80} is no target. Give a path, a name or a function.")
    place, mode = _spelt(name)
    (found,) = _targets(place)
    return [Target(found.experiment.model_copy(update={"mode": mode and [mode]}), found.root)]


def _spelt(given: Callable[..., Any]) -> tuple[str, Mode | None]:
    """Where a worker finds this very function, and the mode that makes up for a tf.function that
    was put on or taken off since. Any other wrapper would be lost on the way, so it is refused."""
    inner = getattr(given, "python_function", given)
    code = inspect.unwrap(inner)
    file = getattr(getattr(code, "__code__", None), "co_filename", "")
    named = list(getattr(code, "__globals__", {}).items()) if Path(file).is_file() else []
    named.sort(key=lambda item: item[0] != code.__name__)
    options = (getattr(given, "_jit_compile", None), getattr(given, "input_signature", None))
    plainly_wrapped = not any(options) and getattr(given, "_autograph", False)
    for name in (name for name, value in named if value is given):
        return f"{file}:{name}", None
    for name, value in named:
        if value is inner and plainly_wrapped:
            return f"{file}:{name}", "function"
        if inspect.getattr_static(value, "_python_function", None) is given:
            return f"{file}:{name}", "eager"
    raise InputError(
        f"{getattr(code, '__qualname__', given)} cannot be loaded by a worker process as it was "
        "given. Define it, with all its decorators and options, at the top level of a .py file."
    )


def _targets(name: str) -> list[Target]:
    path = Path(name).expanduser()
    place, _, function = str(path).rpartition(":")
    if place.lower().endswith(".py") or (function.isidentifier() and "." in place):
        title = Path(place).stem if place.endswith(".py") else place.rpartition(".")[2]
        title = title if function == "main" else f"{title}.{function}"
        return [_target({"name": title, "program": str(path)}, Path.cwd(), "")]
    if path.suffix.lower() == ".py":
        raise InputError(f"{name} names no function. Write it as {name}:main, say.")
    if name in shipped() and not path.is_file() and not _experiment_files(path):
        return [_read(shipped()[name])]
    if path.is_dir():
        if not (files := _experiment_files(path)):
            raise InputError(f"{name} holds no .toml file. Name an experiment or file.py:function.")
        return [_read(file) for file in files]
    if path.exists():
        return [_read(path)]
    hint = did_you_mean(name, [*shipped(), *map(str, _experiment_files(path.parent))])
    raise InputError(
        f"{name}: there is no such file, folder or shipped experiment."
        + (hint or f" Name file.py:function, a .toml file, or one of: {', '.join(shipped())}.")
    )


def _experiment_files(folder: Path) -> list[Path]:
    files = sorted(folder.glob("*.[tT][oO][mM][lL]"))
    return [f for f in files if f.name != "pyproject.toml" and not f.name.startswith(".")]


def _read(file: Path) -> Target:
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file.name} is over 1 MiB, the limit for an experiment file.")
    try:
        data = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{file.name} is not valid TOML: {error}. Each line is key = value, a [table] or a "
            '# comment; text goes in straight "quotes", and true and false in lower case.'
        ) from None
    return _target({"name": file.stem} | data, file.parent, file.name)


def _target(data: dict[str, Any], folder: Path, place: str) -> Target:
    params = data.get("params")
    for key in ("program", "parallel_iterations") if isinstance(params, dict) else ():
        if key in data["params"] and key not in data:
            raise InputError(f"{place}: {key} is inside [params]. Move it above the first table.")
    experiment = validated(Experiment, data, place)
    file, _, function = experiment.program.rpartition(":")
    if not file.endswith(".py"):
        return Target(experiment, folder.resolve())
    path = folder / Path(file).expanduser()
    if not path.is_file():
        hint = did_you_mean(path.name, [other.name for other in path.parent.glob("*.py")])
        where = " The path starts at the experiment file's folder." if place else ""
        raise InputError(
            f"{place + ': ' if place else ''}{file}: there is no such file.{hint or where}"
        )
    bare = experiment.model_copy(update={"program": f"{path.name}:{function}"})
    return Target(bare, path.parent.resolve())


def _overridden(experiment: Experiment, flags: Options, name: str) -> Experiment:
    changes = flags.model_dump(exclude_unset=True, exclude={"params"})
    on_grid = {key: None for key in _SETTING_KEYS if key in changes}
    also = [
        grid.model_copy(
            update=on_grid
            | {"params": {k: v for k, v in grid.params.items() if k not in flags.params}}
        )
        for grid in experiment.also
    ]
    changes |= {"name": name, "params": experiment.params | flags.params, "also": also}
    changed = experiment.model_copy(update=changes)
    _check_expectations(changed)
    return changed


def _check_expectations(experiment: Experiment) -> None:
    """A `when` that can match nothing, or an expectation of nothing, would pass unnoticed."""
    known = [
        *_SETTING_KEYS,
        *experiment.params,
        *(k for grid in experiment.also for k in grid.params),
    ]
    for expectation in experiment.expect:
        if not expectation.outcomes():
            raise InputError(
                f"{experiment.name}: an [[expect]] names no outcome. Add one, such as result = 10."
            )
        for key in set(expectation.when) - set(known):
            hint = did_you_mean(key, known) or f" It can name: {', '.join(known)}."
            raise InputError(
                f"{experiment.name}: expect.when has {key}, which is not in the grid.{hint}"
            )
