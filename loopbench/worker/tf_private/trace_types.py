"""How the arguments of two traces of a function differ, in TensorFlow's own view of them."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from loopbench.protocol.journal import Change
from loopbench.worker.tf_private.assumptions import assuming

with assuming("see why a function was traced again"):
    from tensorflow.core.function.trace_type import default_types


def changes_between(earlier: Any, now: Any) -> Iterator[Change]:
    """Takes two FunctionTypes."""
    before = {name: given.type_constraint for name, given in earlier.parameters.items()}
    names = [name for name in now.parameters if name != "self"]
    for name, given in now.parameters.items():
        position = names.index(name) if name in names else -1
        yield from _changes(name, position, before.get(name), given.type_constraint)


def _changes(path: str, position: int, before: Any, now: Any) -> Iterator[Change]:
    def change(how: Any, type_name: str = "", **more: Any) -> Change:
        return Change(argument=path, position=position, how=how, type_name=type_name, **more)

    if before == now:
        return
    if type(before) is not type(now):
        yield change("structure")
    elif isinstance(now, default_types.Literal):
        yield change("value", type(now.value).__name__)
    elif isinstance(now, default_types.Weakref):
        yield change("object", type(now._ref()).__name__)
    elif isinstance(now, tf.TensorSpec):
        if before.dtype != now.dtype:
            yield change("dtype", now.dtype.name)
        elif before.shape != now.shape and None not in (before.shape.rank, now.shape.rank):
            yield change("shape", now.dtype.name, shapes=(tuple(before.shape), tuple(now.shape)))
    elif parts := _parts(now):
        if parts.keys() != (earlier := _parts(before)).keys():
            yield change("structure")
            return
        for way, part in parts.items():
            yield from _changes(path + way, position, earlier[way], part)
    else:
        yield change("object", type(now).__name__.removesuffix("Spec"))


def _parts(container: Any) -> dict[str, Any]:
    """Each by the way to it, as Python spells that."""
    if isinstance(container, default_types.Dict):
        return {f"[{key!r}]": part for key, part in container.mapping.items()}
    if isinstance(container, default_types.NamedTuple):
        names, parts = container.attribute_names, container.attributes.components
        return {f".{name}": part for name, part in zip(names, parts, strict=True)}
    if isinstance(container, default_types.List):
        container = container.components_tuple
    if isinstance(container, default_types.Tuple):
        return {f"[{place}]": part for place, part in enumerate(container.components)}
    return {}
