"""A program's loops, ops and trainable variables, filtered by scope."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pydantic import computed_field

from loopbench import scopes
from loopbench.answers import Answer
from loopbench.errors import InputError
from loopbench.graph.scope import Member, in_scope, loops_in_scope, loops_matching
from loopbench.protocol.evidence import Listed, Mode
from loopbench.protocol.loop_graph import LoopGraph

Item = dict[str, Any]  # as the JSON has it, which is how the Python API gives it too


@dataclass(frozen=True)
class Difference:
    """How the variables from `tf.get_collection`, scope by scope, differ from loopbench's."""

    selected: int  # by loopbench
    entries: int | None  # None if TensorFlow raises
    twice: list[str] = field(default_factory=list)  # or more often
    extra: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    reordered: bool = False
    error: str | None = None


@dataclass(frozen=True)
class Contents(Answer):
    mode: Mode | None
    loops: list[Item]
    ops: list[Item] = field(repr=False)
    variable_details: list[Item] = field(repr=False)
    tensorflow_difference: Difference | None
    other_loops: list[str] = field(default_factory=list)  # the names of those outside the scope

    @computed_field
    @property
    def variables(self) -> list[str]:
        return [variable["name"] for variable in self.variable_details]


def contents(listing: Listed, scope: str, like_tensorflow: bool) -> Contents:
    """The loops are those that the other commands would sweep with this scope."""
    loops, ops = {loop.name: loop for loop in listing.loops}, listing.ops
    variables = [variable.name for variable in listing.variables]
    members = [Member(op.name, op.loop, op.variables) for op in ops]
    if like_tensorflow:
        places = scopes.places_like_tensorflow
        ops = [ops[place] for place in places([op.name for op in ops], scope)]
        picked = loops_matching(
            loops, members, scope.split(","), lambda name, part: places([name], part)
        )
    else:
        places = scopes.places_within
        names = [*variables, *loops, *(op.name for op in ops)]
        scopes.require_matches(names, scope, "no loop, op or variable")
        picked = loops_in_scope(loops, members, scope)
        around = LoopGraph({}, dict(loops)).nesting
        ops = [op for op in ops if in_scope(op.name, around(op.loop), scope)]
    return Contents(
        listing.mode,
        [_placed(dataclasses.asdict(loops[name])) for name in picked],
        [_placed(op.model_dump()) for op in ops],
        [listing.variables[place].model_dump() for place in places(variables, scope)],
        _difference(variables, scope),
        [name for name in loops if name not in picked],
    )


def _placed(item: Item) -> Item:
    source = item.pop("source") or {}
    keys = ("file", "line", "library")
    return item | {key: source.get(key) if source.get("line") else None for key in keys}


def _difference(names: list[str], scope: str) -> Difference | None:
    ours = scopes.places_within(names, scope)
    try:
        theirs = scopes.places_like_tensorflow(names, scope)
    except InputError as error:
        return Difference(len(ours), None, error=str(error))
    if theirs == ours:
        return None
    counts, kept = Counter(theirs), set(ours)
    return Difference(
        len(ours),
        len(theirs),
        twice=[names[place] for place, count in counts.items() if count > 1],
        extra=[names[place] for place in counts if place not in kept],
        missing=[names[place] for place in ours if place not in counts],
        reordered=list(counts) != sorted(counts),
    )
