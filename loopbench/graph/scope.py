"""What `--scope` picks: which ops are shown, and which loops take the setting."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from loopbench.scopes import split_scopes, within


class Member(NamedTuple):
    """An op, as far as scopes go. Outside a tf.function, two ops can have the same path."""

    path: str
    loop: str | None  # the innermost one around it
    variables: Sequence[str]  # those that it reads or writes


def in_scope(path: str, loops_around: Iterable[str], scope: str) -> bool:
    """Whether an op lies in the scope, by its own name or by that of a loop around it."""
    wanted = split_scopes(scope)
    return not wanted or any(
        within(name, entry) for name in (path, *loops_around) for entry in wanted
    )


def loops_in_scope(loops: Collection[str], ops: Sequence[Member], scope: str) -> list[str]:
    return loops_matching(loops, ops, split_scopes(scope), within)


def loops_matching(
    loops: Collection[str],
    ops: Sequence[Member],
    scopes: Sequence[str],
    matches: Callable[[str, str], object],
) -> list[str]:
    """A scope picks the loops that it holds; failing that, those around its ops; and failing that,
    those that use its variables. A variable's name leaves out the loop that it was made in."""
    picked, looping = set[str | None](), [op for op in ops if op.loop]
    for scope in scopes:
        picked.update(
            [name for name in loops if matches(name, scope)]
            or [op.loop for op in looping if matches(op.path, scope)]
            or [op.loop for op in looping if any(matches(name, scope) for name in op.variables)]
        )
    return [name for name in loops if name in picked or not scopes]
