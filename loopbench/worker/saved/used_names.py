"""Works out which parts of a module, or of a script's parsed arguments, its callbacks use."""

import argparse
import contextlib
import dis
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any

from loopbench.worker.program.sources import codes_within, is_installed
from loopbench.worker.temp_files import AUTOGRAPH

_LOOKS_INSIDE = {"getattr", "hasattr", "vars", "dir", "__dict__", "attrgetter", "eval"}
_TAKES_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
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
        self._names = set(_ALWAYS)
        self._only_by_name: dict[int, bool] = {}  # by id: all uses so far are as `holder.name`

    @property
    def knowledge(self) -> object:
        return len(self._names), dict(self._only_by_name)

    def see(self, thing: types.FunctionType | type) -> None:
        if isinstance(thing, type):  # a library's class may have been handed the arguments
            methods = (one for kind in thing.__mro__ for one in vars(kind).values())
            for method in (one for one in methods if type(one) is types.FunctionType):
                self._see_names(method)
        elif self._see_names(thing):
            self._see_uses(thing)

    def _see_names(self, function: types.FunctionType) -> bool:
        """Says whether the function is the user's."""
        file = function.__code__.co_filename
        is_users = AUTOGRAPH in file or not is_installed(file)
        names = {name for code in codes_within(function.__code__) for name in code.co_names}
        self._names |= names if is_users else names - _LOOKS_INSIDE
        return is_users

    def _see_uses(self, function: types.FunctionType) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = function.__globals__ | dict(_filled(cells))
        for code in codes_within(function.__code__):
            steps = (one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG")
            for step, following in itertools.pairwise(steps):
                loads = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
                if loads and holds_settings(holder := scope.get(step.argval)):
                    by_name = (
                        following.opname in _TAKES_ATTRIBUTE and following.argval != "__dict__"
                    )
                    self._only_by_name[id(holder)] = by_name and self._only_by_name.get(
                        id(holder), True
                    )

    def of(self, holder: Any) -> dict[str, Any]:
        """All of it is needed if it is passed on, and some code works out names as it runs."""
        whole = self._names & _LOOKS_INSIDE and not self._only_by_name.get(id(holder))
        return {
            name: value
            for name, value in vars(holder).items()
            if name in self._names or (whole and not name.startswith("__"))
        }


def _filled(cells: Iterator[tuple[str, types.CellType]]) -> Iterator[tuple[str, Any]]:
    for name, cell in cells:
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents
