"""Finds the experiments that a TARGET names, and applies the flags that override them."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from loopbench.errors import InputError, did_you_mean
from loopbench.protocol.jobs import LiveCall
from loopbench.protocol.recording import MOST_BYTES as MOST_RECORDED_BYTES
from loopbench.protocol.recording import RECORDING_FILE, is_recording
from loopbench.targets.importable import importable_as
from loopbench.targets.schema import Experiment, Options, shown
from loopbench.targets.toml_text import read_toml
from loopbench.targets.validation import validated

_PACKAGE = Path(__file__).parent.parent
_SETTING_KEYS = ("mode", "parallel_iterations", "threads", "intra_threads")
_MODEL_FILES = (".keras", ".h5")
_SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
ARRAY_INPUT = "an array"  # what an experiment holds of an input that is no file
Kind = Literal["function", "script", "module", "model", "recording", "callable"]
_TAKES: dict[str, tuple[tuple[Kind, ...], str]] = {
    "args": (("script", "module", "function"), "What follows `--` is for a script that is run."),
    "params": (("function", "callable"), "A script's own arguments go after `--`."),
    "mode": (("function", "callable"), "Leave it out: the program is measured as it ran."),
    "inputs": (("function", "model", "callable"), "A script reads its own data."),
    "signature": (("model",), "It is for a SavedModel; --call picks one of a program's calls."),
}


@dataclass(frozen=True)
class OneCall:
    """One call of a recording, as a target."""

    recording: os.PathLike[str] = field(repr=False)
    name: str


TargetName = str | os.PathLike[str] | Callable[..., Any] | OneCall


@dataclass(frozen=True)
class Target:
    experiment: Experiment  # its program and its inputs are bare names: no folders
    root: Path  # the folder that the program is run from
    kind: Kind = "function"
    typed: str = ""  # the path from `root`, or the module, unless it is a function or a callable
    inputs: Mapping[str, Any] = field(default_factory=dict, compare=False)  # paths or arrays
    live: LiveCall | None = None

    @property
    def is_script(self) -> bool:
        return self.kind in ("script", "module")

    @property
    def path(self) -> Path:
        return self.root / self.typed

    @property
    def source_file(self) -> Path:
        """Where the program is expected, without importing anything. It need not exist."""
        place = self.experiment.program.rpartition(":")[0]
        if self.kind == "module":
            place = self.typed
        file = self.root / place if self.kind in ("function", "module") else self.path
        if self.kind in ("function", "module") and not place.endswith(".py"):
            home = _PACKAGE.parent if place.startswith("loopbench.") else self.root
            file = home / f"{place.replace('.', '/')}.py"
        return file

    def digest(self) -> str | None:
        """The digest of the program's source. None if that cannot be found."""
        file = self.source_file
        inside = (file / name for name in (RECORDING_FILE, *_SAVED_MODELS))
        if self.live or not (found := next(filter(Path.is_file, (file, *inside)), None)):
            return None
        with found.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()

    def spelling(self, bare: bool = False) -> list[str]:
        """The words that name it on the command line, or none if only Python can name it.

        `bare` leaves out folders and the script's arguments, for a run that may be shared.
        """

        def spelt(path: Path) -> str:
            inside = path.is_relative_to(Path.cwd())
            return path.name if bare else os.path.relpath(path) if inside else str(path)

        experiment = self.experiment
        if self.live or not all(isinstance(given, Path) for given in self.inputs.values()):
            return []
        words = [experiment.program]
        if self.kind == "module":
            words = ["-m", self.typed]
        elif self.kind != "function":
            words = [spelt(self.path)]
        elif experiment.program.rpartition(":")[0].endswith(".py"):
            words = [spelt(self.root / experiment.program)]
        for name, path in self.inputs.items():
            words += ["--input", f"{name}={spelt(path)}" if name else spelt(path)]
        words += ["--signature", experiment.signature] if experiment.signature else []
        for flag in ("to_end", "allow_network", "in_place"):
            if getattr(experiment, flag):
                words.append(f"--{flag.replace('_', '-')}")
        return words if bare else words + self.spelt_args()

    def spelt_args(self) -> list[str]:
        return [f"--arg={word}" for word in self.experiment.args]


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
    """Without names, it gives the shipped suite. An override whose value is None is ignored."""
    given = {key: value for key, value in overrides.items() if value is not None}
    # A callable's arguments, and arrays, are not the plain data that an experiment holds.
    has_callable = any(map(callable, names))
    arguments = {key: given.pop(key) for key in ("args", "kwargs") if has_callable and key in given}
    if "kwargs" in given:
        raise InputError(
            "kwargs goes with a function that you pass itself. For one that you name, as in "
            "file.py:function, use params={...}."
        )
    inputs = _given_inputs(given.pop("inputs", {}))
    flags = validated(Options, given)
    found = [t for name in names or shipped().values() for t in _targets_of(name, **arguments)]
    targets: dict[str, Target] = {}
    for number, target in enumerate(found):
        if target not in found[:number]:
            name = target.experiment.name
            name = f"{name}-{number + 1}" if name in targets else name
            experiment = _overridden(target.experiment, flags, name)
            targets[name] = _with_inputs(replace(target, experiment=experiment), inputs)
            _require_fitting_keys(targets[name])
    return list(targets.values())


def _given_inputs(given: Any) -> dict[str, Any]:
    named = given if isinstance(given, Mapping) else {"": given}
    return {
        str(name): _input_file(Path(value)) if isinstance(value, (str, os.PathLike)) else value
        for name, value in named.items()
    }


def _input_file(path: Path) -> Path:
    if not (path := path.expanduser()).is_file():
        hint = did_you_mean(path.name, [other.name for other in path.parent.glob("*.np[yz]")])
        raise InputError(f"{path}: there is no such file.{hint or ' Write it with np.save.'}")
    if path.stat().st_size > MOST_RECORDED_BYTES:
        limit = f"{MOST_RECORDED_BYTES >> 30} GiB"
        raise InputError(f"{path} is over {limit}, the limit for a recording. Save one batch.")
    return path.resolve()


def _with_inputs(target: Target, more: Mapping[str, Any]) -> Target:
    inputs = {**target.inputs, **more}
    names = {
        key: value.name if isinstance(value, Path) else ARRAY_INPUT for key, value in inputs.items()
    }
    experiment = target.experiment.model_copy(update={"inputs": names})
    return replace(target, experiment=experiment, inputs=inputs)


def _require_fitting_keys(target: Target) -> None:
    """Refuses a key that this kind of target ignores, since the user would think it applied."""
    for key, (kinds, fix) in _TAKES.items():
        if getattr(target.experiment, key) and target.kind not in kinds:
            raise InputError(
                f"{target.experiment.program} is a {target.kind}, and takes no {key}. {fix}"
            )
    if target.experiment.signature and target.path.is_file():
        raise InputError(
            f"{target.path.name} is a Keras file, which has no signatures. Drop --signature."
        )


def _targets_of(name: TargetName, args: Any = None, kwargs: Any = None) -> list[Target]:
    if isinstance(name, OneCall):
        (found,) = _targets(os.fspath(name.recording))
        return [replace(found, experiment=found.experiment.model_copy(update={"call": name.name}))]
    if isinstance(name, (str, os.PathLike)):
        return _targets(os.fspath(name))
    if not callable(name):
        raise InputError(f"loopbench cannot measure {name!r:.80}. Give it a path or a function.")
    if not isinstance(args, (tuple, list, type(None))) or not isinstance(kwargs or {}, Mapping):
        raise InputError("args must be a tuple and kwargs a dict. For one argument: args=(x,).")
    if args or kwargs or not (spelt := importable_as(name)):
        inner = getattr(name, "func", name)
        title = getattr(inner, "__name__", None) or getattr(inner, "name", type(inner).__name__)
        title = str(title).strip("<> ") or "callable"
        live = LiveCall(name, tuple(args or ()), kwargs or {})
        return [Target(Experiment(name=title, program=title), Path.cwd(), "callable", live=live)]
    (found,) = _targets(spelt[0])
    mode = spelt[1] and [spelt[1]]
    return [replace(found, experiment=found.experiment.model_copy(update={"mode": mode}))]


def _kind_of(path: Path) -> Kind | None:
    """The kind of a program that is named by a path alone."""
    if path.suffix.lower() == ".py":
        return "script"
    if is_recording(path):
        return "recording"
    is_saved_model = any((path / name).is_file() for name in _SAVED_MODELS)
    return "model" if is_saved_model or path.suffix.lower() in _MODEL_FILES else None


def _targets(name: str) -> list[Target]:
    path = Path(name).expanduser()
    place, _, function = str(path).rpartition(":")
    if place.lower().endswith(".py") or (function.isidentifier() and "." in place):
        title = Path(place).stem if place.endswith(".py") else place.rpartition(".")[2]
        title = title if function == "main" else f"{title}.{function}"
        return [_target({"name": title, "program": str(path)}, Path.cwd(), "")]
    if path.name in (*_SAVED_MODELS, RECORDING_FILE):
        path = path.parent
    if name.startswith("-m "):
        return [_target({"name": name[3:].strip(), "program": name}, Path.cwd(), "")]
    if _kind_of(path):
        return [_target({"name": path.resolve().stem, "program": str(path)}, Path.cwd(), "")]
    if path.suffix.lower() == ".ipynb":
        raise InputError(
            f"{name} is a notebook. Call loopbench from one of its cells, as in "
            "loopbench.explain(step, args=(x,)), or export it as a script."
        )
    if name in shipped() and not path.is_file() and not _experiment_files(path):
        return [_read(shipped()[name])]
    if path.is_dir():
        if not (files := _experiment_files(path)):
            raise InputError(
                f"The folder {name} is not a SavedModel or a recording, and has no experiment "
                "file (.toml). Name a script, an experiment or file.py:function."
            )
        return [_read(file) for file in files]
    if path.exists():
        return [_read(path)]
    hint = did_you_mean(name, [*shipped(), *map(str, _experiment_files(path.parent))])
    raise InputError(
        f"{name}: there is no such file, folder or shipped experiment."
        + (
            hint
            or f" Name a script, file.py:function, a .toml file, or one of: {', '.join(shipped())}."
        )
    )


def _experiment_files(folder: Path) -> list[Path]:
    files = sorted(folder.glob("*.[tT][oO][mM][lL]"))
    return [f for f in files if f.name != "pyproject.toml" and not f.name.startswith(".")]


def _read(file: Path) -> Target:
    return _target({"name": file.stem} | read_toml(file), file.parent, file.name)


def _target(data: dict[str, Any], folder: Path, place: str) -> Target:
    params = data.get("params")
    for key in ("program", "parallel_iterations") if isinstance(params, dict) else ():
        if key in data["params"] and key not in data:
            raise InputError(f"{place}: {key} is inside [params]. Move it above the first table.")
    experiment = validated(Experiment, data, place)
    inputs = {name: _input_file(folder / file) for name, file in experiment.inputs.items()}
    return replace(_located(experiment, folder, place), inputs=inputs)


def _located(experiment: Experiment, folder: Path, place: str) -> Target:
    def named(program: str) -> Experiment:
        return experiment.model_copy(update={"program": program})

    lead, program = f"{place}: " if place else "", experiment.program
    if program.startswith("-m "):
        module = program[3:].strip()
        if not all(part.isidentifier() for part in module.split(".")):
            raise InputError(f"{lead}{module} is no module's name. Write it as -m package.module.")
        return Target(named(f"-m {module}"), folder.resolve(), "module", module)
    file, _, function = program.rpartition(":")
    if kind := _kind_of(folder / Path(program).expanduser()):
        file = program
    elif not file or not function.isidentifier():
        raise InputError(
            f"{lead}program has {shown(program)}; write it as file.py:function, or name a script, "
            "a SavedModel or a recording."
        )
    elif not file.endswith(".py"):
        if file.lower().endswith(".py"):
            raise InputError(f"{lead}Python cannot import {file}. Rename it to end in .py.")
        return Target(experiment, folder.resolve())
    if not (path := folder / Path(file).expanduser()).exists():
        alike = [other.name for other in path.parent.glob(f"*{path.suffix}")]
        where = " The path starts at the experiment file's folder." if place else ""
        hint = did_you_mean(path.name, alike)
        raise InputError(f"{lead}{file}: there is no such file.{hint or where}")
    if kind:
        return Target(named(path.resolve().name), folder.resolve(), kind, os.path.expanduser(file))
    return Target(named(f"{path.name}:{function}"), path.parent.resolve())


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
                f"{experiment.name}: expect.when has {key}, which the experiment lacks.{hint}"
            )
