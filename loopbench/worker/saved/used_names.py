"""Works out which parts of a module, or of a script's parsed arguments, its callbacks use."""

import argparse
import contextlib
import dis
import sys
import types
from collections.abc import Iterator
from typing import Any

from loopbench.worker.program.sources import codes_within, is_installed, library_line
from loopbench.worker.temp_files import AUTOGRAPH

_LOOKS_INSIDE = {"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter", "eval"}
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
    """Is shown each function and class that gets pickled. What it knows only grows."""

    def __init__(self) -> None:
        self._names = set(_ALWAYS)  # that the user's code mentions
        self._library_names: set[str] = set()
        self._only_by_name: dict[int, bool] = {}  # by id: all uses so far are as `holder.name`

    @property
    def knowledge(self) -> object:
        return len(self._names), len(self._library_names), dict(self._only_by_name)

    def see(self, thing: types.FunctionType | type) -> None:
        if isinstance(thing, type):  # a library's methods are not pickled, and so never shown
            methods = (one for kind in thing.__mro__ for one in vars(kind).values())
            for method in (one for one in methods if type(one) is types.FunctionType):
                self.see(method)
            return
        file = thing.__code__.co_filename
        names = {name for code in codes_within(thing.__code__) for name in code.co_names}
        if AUTOGRAPH in file or not is_installed(file) or thing.__module__ == "__main__":
            self._names |= names
            self._see_uses(thing)
        elif library_line([(file, 0)]):
            self._library_names |= names

    def _see_uses(self, function: types.FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | dict(_filled(cells))
        for code in codes_within(function.__code__):
            steps = [one for one in dis.get_instructions(code) if one.opname not in _PADDING]
            for place, step in enumerate(steps):
                loads = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
                if loads and holds_settings(holder := scope.get(step.argval)):
                    # AutoGraph writes `holder.name` as `ag__.ld(holder).name`.
                    following = steps[place + (2 if steps[place - 1].argval == "ld" else 1)]
                    if following.opname not in _TAKES_ATTRIBUTE or following.argval == "__dict__":
                        self._only_by_name[id(holder)] = False
                    self._only_by_name.setdefault(id(holder), True)

    def of(self, holder: Any) -> dict[str, Any]:
        parts = {name: value for name, value in vars(holder).items() if name not in _NEVER}
        names = self._names
        if not self._only_by_name.get(id(holder)):  # it is passed on, perhaps to a library
            if names & _LOOKS_INSIDE:  # some code works out names as it runs
                return parts
            names = names | self._library_names
        return {name: value for name, value in parts.items() if name in names}


def _filled(cells: Iterator[tuple[str, types.CellType]]) -> Iterator[tuple[str, Any]]:
    for name, cell in cells:
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
