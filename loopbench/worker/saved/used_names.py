"""Works out which parts of a module, or of a script's parsed arguments, its callbacks use."""

import argparse
import contextlib
import dis
import sys
import types
from collections.abc import Iterator
from typing import Any

from loopbench.worker.containment.temp_files import AUTOGRAPH
from loopbench.worker.sources import codes_within, is_installed, library_line

_LOOKS_INSIDE = ("getattr", "hasattr", "vars", "dir", "eval")
_MAKES_OBJECTS = ("__init__", "__class__", "type", "cls", "replace")  # without naming the class
_TAKES_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_PADDING = ("EXTENDED_ARG", "PRECALL")
_NEVER = ("__builtins__", "__loader__", "__spec__")
_ALWAYS = {"__name__", "__file__", "__package__", "__path__", "__getattr__"}


def is_users_module(thing: Any) -> bool:
    if not issubclass(type(thing), types.ModuleType):
        return False
    file = vars(thing).get("__file__")
    is_script = thing is sys.modules.get("__main__")
    return is_script or (isinstance(file, str) and file.endswith(".py") and not is_installed(file))


def holds_settings(thing: Any) -> bool:
    return type(thing) is argparse.Namespace or is_users_module(thing)


class UsedNames:
    """Gathers the names that pickled code uses. The pickler shows it each function and class."""

    def __init__(self) -> None:
        self._names = set(_ALWAYS)  # that the user's code mentions
        self._library_names: set[str] = set()
        self._only_by_name: dict[int, bool] = {}  # by id: all uses so far are as `holder.name`
        self._works_out_names = False
        self._called_as: dict[types.FunctionType, set[str]] = {}  # for the user's methods

    @property
    def knowledge(self) -> object:
        """Changes whenever more has been learnt, so the pickler knows to make another pass."""
        sizes = len(self._names), len(self._library_names)
        return sizes, self._works_out_names, dict(self._only_by_name)

    def is_idle(self, function: types.FunctionType) -> bool:
        """Whether it is a method that no callback calls. It is pickled with its class even so."""
        names = self._called_as.get(function)
        return names is not None and not (self._works_out_names or names & self._names)

    def see_class(self, kind: type) -> None:
        is_users = is_users_module(sys.modules.get(kind.__module__))
        # A library may call any method of a class that extends one of its own.
        stands_alone = all(
            is_users_module(sys.modules.get(base.__module__)) for base in kind.__mro__[:-1]
        )
        for name, method in (part for base in kind.__mro__ for part in vars(base).items()):
            if type(method) is not types.FunctionType:
                continue
            if is_users and name == "__init__":
                self._called_as.setdefault(method, set(_MAKES_OBJECTS)).add(kind.__name__)
            elif stands_alone and not name.startswith("__"):
                self._called_as.setdefault(method, set()).add(name)
            else:  # a library's methods are not pickled, and so are never shown
                self.see(method)

    def see_bound(self, method: types.MethodType) -> None:
        self._names.add(getattr(method, "__name__", ""))

    def see(self, function: types.FunctionType) -> None:
        file, codes = function.__code__.co_filename, list(codes_within(function.__code__))
        names = {name for code in codes for name in code.co_names}
        if AUTOGRAPH in file or not is_installed(file) or function.__module__ == "__main__":
            texts = (value for code in codes for value in code.co_consts if isinstance(value, str))
            self._names |= {*names, *texts, *{"cls"}.intersection(function.__code__.co_varnames)}
            self._see_uses(function)
        elif library_line([(file, 0)]):
            self._library_names |= names

    def _see_uses(self, function: types.FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | dict(_filled(cells))
        for code in codes_within(function.__code__):
            steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
            for place, step in enumerate(steps):
                if step.opname not in ("LOAD_GLOBAL", "LOAD_DEREF"):
                    continue
                self._works_out_names |= step.argval in _LOOKS_INSIDE and step.argval not in scope
                if holds_settings(holder := scope.get(step.argval)):
                    # AutoGraph writes `holder.name` as `ag__.ld(holder).name`.
                    following = steps[place + (2 if steps[place - 1].argval == "ld" else 1)]
                    if following.opname not in _TAKES_ATTRIBUTE or following.argval == "__dict__":
                        self._only_by_name[id(holder)] = False
                    self._only_by_name.setdefault(id(holder), True)
        self._works_out_names |= "__dict__" in self._names

    def of(self, holder: Any) -> dict[str, Any]:
        parts = {name: value for name, value in vars(holder).items() if name not in _NEVER}
        names = self._names
        if not self._only_by_name.get(id(holder)):  # it is passed on, perhaps to a library
            if self._works_out_names:
                return parts
            names = names | self._library_names
        return {name: value for name, value in parts.items() if name in names}


def _filled(cells: Iterator[tuple[str, types.CellType]]) -> Iterator[tuple[str, Any]]:
    for name, cell in cells:
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
