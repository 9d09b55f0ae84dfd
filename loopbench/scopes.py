"""Selects named things by a comma-separated list of scopes."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from loopbench.errors import InputError, did_you_mean

T = TypeVar("T")
Scopes = str | Iterable[str] | None
_OUTPUT_INDEX = re.compile(r":\d+$")


def split_scopes(scopes: Scopes) -> list[str]:
    """The distinct entries of a list, without spaces, trailing slashes and empty entries."""
    text = scopes if isinstance(scopes, str) else ",".join(scopes or ())
    paths = ("/".join(part.strip() for part in entry.split("/")) for entry in text.split(","))
    return list(dict.fromkeys(filter(None, (path.rstrip("/") for path in paths))))


def within(name: str, scope: str) -> bool:
    return scope in (name, _OUTPUT_INDEX.sub("", name)) or name.startswith(scope + "/")


def require_matches(names: Sequence[str], scopes: Scopes, what: str = "nothing") -> None:
    for scope in split_scopes(scopes):
        if any(within(name, scope) for name in names):
            continue
        paths = [_OUTPUT_INDEX.sub("", name).split("/") for name in names]
        known = dict.fromkeys("/".join(p[: n + 1]) for p in paths for n in range(len(p)))
        inner = [path for path in known if path.endswith("/" + scope)][:3]
        tops = ", ".join([path for path in known if "/" not in path][:8])
        hint = f" A scope is a full path. Did you mean {' or '.join(inner)}?" if inner else ""
        hint = (
            hint
            or did_you_mean(scope, known, most=3)
            or f" The outermost scopes are: {tops or 'none'}."
        )
        raise InputError(f"The scope '{scope}' matches {what}.{hint}")


def _name_of(item: Any) -> str:
    # A Keras variable keeps its scopes in `path`; its `name` is the last part alone.
    return item if isinstance(item, str) else getattr(item, "path", None) or item.name


def select(
    items: Iterable[T], scopes: Scopes = None, *, key: Callable[[T], str] = _name_of
) -> list[T]:
    """The items that lie in any of the scopes, in their own order, each once.

    Items are names, or have one: variables, ops, tensors. A scope matches whole path parts,
    literally. No scopes select everything. A scope that matches nothing raises InputError.
    """
    distinct = list({item if isinstance(item, str) else id(item): item for item in items}.values())
    names, wanted = [key(item) for item in distinct], split_scopes(scopes)
    require_matches(names, wanted)
    return [distinct[place] for place in places_within(names, wanted)]


def places_within(names: Sequence[str], scopes: Scopes) -> list[int]:
    wanted = split_scopes(scopes)
    return [n for n, name in enumerate(names) if not wanted or any(within(name, s) for s in wanted)]


def places_like_tensorflow(names: Sequence[str], scopes: str) -> list[int]:
    """What joining `tf.get_collection(key, scope)` over the comma-separated list gives."""
    places = []
    for scope in scopes.split(","):
        try:
            pattern = re.compile(scope.strip())
        except re.error as error:
            raise InputError(
                f"TensorFlow reads the scope '{scope}' as a regular expression and raises: {error}."
            ) from None
        places += [place for place, name in enumerate(names) if pattern.match(name)]
    return places
