"""A graph's Python callbacks, pickled with all the user's code and data that they need."""

import contextlib
import copy
import io
import marshal
import os
import pickle
import random
import sys
import threading
import types
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import cloudpickle
import numpy as np
import tensorflow as tf

from loopbench.errors import InputError
from loopbench.protocol.migrations.callbacks import current_contents, current_name
from loopbench.protocol.recording import FORMAT
from loopbench.worker.containment.inside import note_converted_lines
from loopbench.worker.saved.store import Store, Unsavable
from loopbench.worker.saved.used_names import UsedNames, holds_settings, is_users_module
from loopbench.worker.tf_private.eager import resource_behind
from loopbench.worker.tf_private.python_callbacks import (
    converted_lines,
    reduce_for_pickle,
    register_callbacks,
    registered_callback,
)

_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_OF_SYS = ("stdout", "stderr", "argv")  # each process has its own
_alive: list[Any] = []  # TensorFlow holds a callback only weakly


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, variables: Mapping[str, int], used: UsedNames) -> None:
        super().__init__(file)
        self._variables, self._used = variables, used
        self._stripped: set[types.FunctionType] = set()
        self.has_left_out = False

    def persistent_id(self, thing: Any) -> int | str | None:
        """A variable that the graph uses too must stay one variable."""
        if issubclass(type(thing), tf.Variable) and self._variables:
            return self._variables.get(resource_behind(thing.handle).name)
        if thing is os.environ:
            return "environ"
        return next((name for name in _OF_SYS if thing is getattr(sys, name)), None)

    def reducer_override(self, thing: Any) -> Any:
        if make := _LOCKS.get(type(thing)):
            return make, ()
        if type(thing) is types.CodeType:  # cloudpickle would drop the name of its file
            return marshal.loads, (marshal.dumps(thing),)
        if issubclass(type(thing), type):
            self._used.see_class(thing)
        elif type(thing) is types.MethodType:
            self._used.see_bound(thing)
        elif type(thing) is types.FunctionType and self._used.is_idle(thing):
            self.has_left_out = True
            return copy.copy, (_without_texts(thing, self._stripped),)
        elif type(thing) is types.FunctionType and thing not in self._stripped:
            self._used.see(thing)
        elif holds_settings(thing):  # beside what is used, it may hold a password
            self.has_left_out = True
            if isinstance(thing, types.ModuleType):
                return types.ModuleType, (thing.__name__,), self._used.of(thing)
            return type(thing), (), self._used.of(thing)
        return reduce_for_pickle(thing) or super().reducer_override(thing)


def _without_texts(method: types.FunctionType, made: set[Any]) -> types.FunctionType:
    """A copy of an unused method without its module's strings, which may hold a password."""
    scope = {k: v for k, v in method.__globals__.items() if not isinstance(v, str | bytes)}
    scope["__name__"] = method.__module__
    twin = types.FunctionType(method.__code__, scope, None, method.__defaults__, method.__closure__)
    twin.__kwdefaults__ = method.__kwdefaults__
    made.add(twin)
    return twin


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, variables: Mapping[int, Any], stored_format: int) -> None:
        super().__init__(io.BytesIO(content))
        self._variables, self._format = variables, stored_format

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*current_name(self._format, module, name))

    def persistent_load(self, name: Any) -> Any:
        if name == "environ":
            return os.environ
        return getattr(sys, name) if name in _OF_SYS else self._variables[name]


def by_value(thing: Any, variables: Mapping[str, int] | None = None) -> bytes:
    """Pickles it with the user's code that it needs. `variables` are by resource name."""
    used = UsedNames()
    with _users_modules_by_value():
        while True:  # a part of a module that is used may be a function, which uses more
            known = used.knowledge
            (pickler := _Pickler(file := io.BytesIO(), variables or {}, used)).dump(thing)
            if not pickler.has_left_out or used.knowledge == known:
                return file.getvalue()


def unpickled(content: bytes) -> Any:
    """The reverse of `by_value` without variables."""
    return _Unpickler(content, {}, FORMAT).load()


def pickled(places: Mapping[str, str], variables: Mapping[str, int]) -> bytes:
    """`places` says where each token's callback is used."""
    callbacks = {token: registered_callback(token) for token in places}
    try:  # together, so that the state which they share stays shared
        state = random.getstate(), np.random.get_state()
        return by_value((callbacks, *state, converted_lines()), variables)
    except Exception as error:
        cause, guilty = error, list(callbacks)
    for token, callback in callbacks.items():
        with contextlib.suppress(Exception):
            by_value(callback, variables)
            guilty.remove(token)
    raise Unsavable(
        f"the Python callback of {places[(guilty or list(places))[0]]} uses an object that cannot "
        f"be saved ({cause}). Create or open that object inside the callback."
    )


def install(store: Store, digest: str, variables: Mapping[int, Any]) -> None:
    """Registers the callbacks that `pickled` saved, and puts Python's generators back."""
    try:
        contents = _Unpickler(store.get(digest), variables, store.format).load()
    except ImportError as error:
        raise InputError(
            f"The recording's Python callbacks need a package that is missing here ({error}). "
            "Install it."
        ) from None
    callbacks, python, numpy, lines = current_contents(store.format, contents)
    _alive.append(callbacks)
    note_converted_lines(lines)
    register_callbacks(callbacks)
    random.setstate(python)
    np.random.set_state(numpy)


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    """While open, the user's modules are pickled by value, so that no job needs their files."""
    known: Collection[str] = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if is_users_module(module) and module.__name__ == name and name not in known
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
