"""What `--scope` picks: which ops are shown, and which loops take the setting."""

from collections.abc import Iterable, Mapping

from loopbench.scopes import split_scopes, within


def in_scope(path: str, loops_around: Iterable[str], scope: str) -> bool:
    """Whether an op lies in the scope, by its own name or by that of a loop around it."""
    wanted = split_scopes(scope)
    return not wanted or any(within(name, one) for name in (path, *loops_around) for one in wanted)


def loops_in_scope(loops: Iterable[str], ops: Mapping[str, str | None], scope: str) -> list[str]:
    """`ops` gives each op's innermost loop. A scope that holds no loop picks those of its ops."""
    names, picked = list(loops), set[str | None]()
    for one in split_scopes(scope):
        named = {name for name in names if within(name, one)}
        picked |= named or {loop for path, loop in ops.items() if within(path, one)}
    return [name for name in names if name in picked or not split_scopes(scope)]
