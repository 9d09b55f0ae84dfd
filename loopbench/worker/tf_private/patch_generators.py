"""Tells when Python's and NumPy's random generators are seeded, and when they are used without.

This file does not import TensorFlow.
"""

import contextlib
import functools
import linecache
import random
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Protocol

from loopbench.protocol.free_runs import Generator
from loopbench.worker.sources import is_installed
from loopbench.worker.tf_private.patching import patched

_PYTHONS_OTHERS = ("seed", "getstate", "setstate")
_NUMPYS_OTHERS = ("seed", "get_state", "set_state", "get_bit_generator", "set_bit_generator")
# These classes cannot be patched. Each asks for entropy, and RandomState does so even with a seed.
_MAKES_ONE = re.compile(
    r"\b(?:RandomState|SeedSequence|PCG64\w*|MT19937|Philox|SFC64)\((?:seed=)?([\w.]*)\)"
)


class GeneratorWatcher(Protocol):
    def on_draw(self, generator: Generator) -> None:
        """Comes before each use of a global generator, and as an unseeded one is made."""

    def on_seed(self, generator: Generator, seed: Any) -> None: ...

    def on_state(self, generator: Generator) -> None:
        """A global generator is given a state, which may be one that it had without a seed."""


class _Told:
    """Like the function that it stands for, it does not become a method when a class holds it."""

    autograph_info__ = None  # AutoGraph leaves it alone

    def __init__(self, module: Any, name: str, tell: Callable[..., None]) -> None:
        self._original, self._name, self._tell = getattr(module, name), name, tell
        functools.update_wrapper(self, self._original)
        self.__module__ = module.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._tell(*args, **kwargs)
        return self._original(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _telling(module: Any, name: str, tell: Callable[..., None]) -> Any:
    return patched(module, name, _Told(module, name, tell))


def _is_seedless(caller: FrameType) -> bool:
    """Whether its line makes a generator with no seed, or with a name that stands for None."""
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
    for given in _MAKES_ONE.findall(line):
        first, *attributes = (given or "None").split(".")
        value = {"None": None, **caller.f_globals, **caller.f_locals}.get(first, 0)
        if functools.reduce(lambda x, name: getattr(x, name, 0), attributes, value) is None:
            return True
    return False


def _without_arguments(
    tell: Callable[[Generator], None], generator: Generator, /, *_: Any, **__: Any
) -> None:
    tell(generator)


def _given(*args: Any, **kwargs: Any) -> Any:
    return next(iter([*args, *kwargs.values()]), None)


@contextlib.contextmanager
def _watching_global(
    module: Any, generator: Generator, others: tuple[str, ...], watcher: GeneratorWatcher
) -> Iterator[None]:
    def on_seed(*args: Any, **kwargs: Any) -> None:
        watcher.on_seed(generator, _given(*args, **kwargs))

    with contextlib.ExitStack() as patches:
        for name in module.__all__:
            if name == "seed":
                patches.enter_context(_telling(module, name, on_seed))
            elif name in ("setstate", "set_state"):
                tell = functools.partial(_without_arguments, watcher.on_state, generator)
                patches.enter_context(_telling(module, name, tell))
            elif name.islower() and name not in (*others, "default_rng"):
                tell = functools.partial(_without_arguments, watcher.on_draw, generator)
                patches.enter_context(_telling(module, name, tell))
        yield


def _on_made(watcher: GeneratorWatcher, generator: Generator, seed: Any) -> None:
    if seed is None:
        watcher.on_draw(generator)
    else:
        watcher.on_seed(generator, seed)


@contextlib.contextmanager
def watching_python(watcher: GeneratorWatcher) -> Iterator[None]:
    initialise = random.Random.__init__

    @functools.wraps(initialise)
    def made(generator: random.Random, x: Any = None) -> None:
        if not is_installed(sys._getframe(1).f_code.co_filename):  # tempfile makes one too
            _on_made(watcher, "python_own", x)
        initialise(generator, x)

    with (
        _watching_global(random, "python", _PYTHONS_OTHERS, watcher),
        patched(random.Random, "__init__", made),
    ):
        yield


@contextlib.contextmanager
def watching_numpy(module: Any, watcher: GeneratorWatcher) -> Iterator[None]:
    """Takes numpy.random."""
    entropy = module.bit_generator.randbits

    def randbits(count: int) -> int:
        caller = sys._getframe(1)
        if not is_installed(caller.f_code.co_filename) and _is_seedless(caller):
            watcher.on_draw("numpy_own")
        return entropy(count)

    def on_made(seed: Any = None) -> None:
        _on_made(watcher, "numpy_own", seed)

    with (
        _watching_global(module, "numpy", _NUMPYS_OTHERS, watcher),
        _telling(module, "default_rng", on_made),
        patched(module.bit_generator, "randbits", randbits),
    ):
        yield


def numpy_position(module: Any) -> tuple[int, int]:
    """It moves with any draw from NumPy's global generator. scikit-learn draws from the object
    itself, past the module's functions."""
    state = module.mtrand._rand.get_state(legacy=False)["state"]
    return state.get("pos", 0), int(state["key"][0]) if "key" in state else 0
