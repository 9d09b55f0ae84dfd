"""Names a setting by the params that tell it from the others."""

from collections.abc import Iterable
from typing import Any

Params = dict[str, Any]


def differing(grid: Iterable[Params]) -> list[str]:
    rows = list(grid)
    names = dict.fromkeys(name for params in rows for name in params)
    return [name for name in names if len({shown(params, name) for params in rows}) > 1]


def shown(params: Params, name: str) -> str:
    """A param's value as it would be typed; `default` where the setting leaves it alone."""
    value = params.get(name, "default")
    return str(value).lower() if isinstance(value, bool) else str(value)


def label(params: Params, names: Iterable[str]) -> str:
    return ", ".join(f"{name}={shown(params, name)}" for name in names if name in params)
