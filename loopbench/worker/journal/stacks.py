"""Reads a Python stack quickly: the user's own places in it, and what the libraries are doing."""

import inspect
import re
from collections.abc import Callable
from types import CodeType, FrameType
from typing import NamedTuple

from loopbench.worker.sources import is_installed

# What a piece of code does. They are bits, since an enum would take as long as the walk itself.
USER = 1 << 0
PRODUCES = 1 << 1  # the user's generator, or a method that gives the next item
TENSORFLOW = 1 << 2
MODEL = 1 << 3  # Keras's layers, losses and optimisers
KERNEL = 1 << 4
CALLS_GRAPH = 1 << 5
BUILDS_GRAPH = 1 << 6
FEEDS = 1 << 7
IMPORTS = 1 << 8
SETS_UP = 1 << 9
RUNS_MODEL = 1 << 10

# Each is searched for in "path:function".
_ROLES = {
    TENSORFLOW: r"/tensorflow/",
    MODEL: r"keras/src/(layers|ops|optimizers|losses|metrics|models)\b",
    KERNEL: r"patch_eager_ops\.py:execute(_slowly)?$|:quick_execute$",
    CALLS_GRAPH: r"polymorphic_function/\w+\.py:(__call__|_call_flat)$|client/session\.py:_?run$",
    BUILDS_GRAPH: r":(_apply_op_helper|_create_op_internal|func_graph_from_py_func)$",
    FEEDS: r"/python/data/|ops/script_ops\.py|keras/src/.*(data_adapter|data_utils)",
    RUNS_MODEL: r"keras/src/.*:fit$",
    IMPORTS: r"^<frozen importlib",
    SETS_UP: r"keras/src/.*:(__init__|build_wrapper|_symbolic_build|symbolic_call|_maybe_build)$"
    r"|keras/src/(saving|export)/|/python/(saved_model|checkpoint)/|:_variable_call$",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
_MOST_CODES = 20_000
_MOST_DEPTH = 12  # of the user's frames; a recursion is cut in the middle

Place = tuple[int, int, bool]  # a code's id, the offset in it, and whether it calls a library
RawStack = tuple[Place, ...]  # innermost first


class Look(NamedTuple):
    stack: RawStack
    inner: int  # the roles from the innermost frame up to the user's own
    outer: int  # the roles beyond that
    depth: int


class StackReader:
    def __init__(self, program_file: Callable[[], str]) -> None:
        self._program_file = program_file
        self._roles: dict[int, int] = {}
        # A code's id stands for it only while it lives, so each is held.
        self._libraries: list[CodeType] = []
        self.codes: dict[int, CodeType] = {}

    def look(self, frame: FrameType | None) -> Look:
        known, places = self._roles, list[Place]()
        inner = outer = depth = 0
        in_library = False
        while frame is not None:
            code = frame.f_code
            if (role := known.get(id(code))) is None:
                role = self._learn(code)
            if places:
                outer |= role
            else:
                inner |= role
            if role & USER:
                places.append((id(code), frame.f_lasti, in_library))
            in_library = not role & USER
            frame, depth = frame.f_back, depth + 1
        del places[_MOST_DEPTH // 2 : -_MOST_DEPTH // 2]
        return Look(tuple(places), inner, outer, depth)

    def is_users(self, file: str) -> bool:
        return file == self._program_file() or not is_installed(file)

    def _learn(self, code: CodeType) -> int:
        if self.is_users(code.co_filename) and code.co_name != "<layer>":
            yields = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
            role = USER | (PRODUCES if yields or code.co_name in ("__getitem__", "__next__") else 0)
            if len(self.codes) >= _MOST_CODES:
                return 0
            self.codes[id(code)] = code
        else:
            name = f"{code.co_filename}:{code.co_name}"
            role = sum(role for role, pattern in _PATTERNS.items() if pattern.search(name))
            if len(self._libraries) >= _MOST_CODES:
                return role
            self._libraries.append(code)
        self._roles[id(code)] = role
        return role
