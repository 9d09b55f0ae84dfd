"""A program's loops, ops and trainable variables, filtered by scope."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopbench import scopes
from loopbench.errors import InputError
from loopbench.execution.tasks import Result

Item = dict[str, Any]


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
class Contents:
    mode: str
    loops: list[Item]
    ops: list[Item] = field(repr=False)
    variable_details: list[Item] = field(repr=False)
    tensorflow_difference: Difference | None

    @property
    def variables(self) -> list[str]:
        return [variable["name"] for variable in self.variable_details]

    def to_json(self) -> dict[str, Any]:
        difference = self.tensorflow_difference and vars(self.tensorflow_difference)
        return vars(self) | {"variables": self.variables, "tensorflow_difference": difference}


def contents(survey: Result, scope: str, like_tensorflow: bool) -> Contents:
    loops, ops, variables = (
        list(map(_placed, survey[key])) for key in ("loops", "ops", "variables")
    )
    if not like_tensorflow:
        names = [item["name"] for item in (*variables, *loops, *ops)]
        scopes.require_matches(names, scope, "no loop, op or variable")

    def picked(items: list[Item]) -> list[Item]:
        if like_tensorflow:
            return [items[place] for place in scopes.places_like_tensorflow(_names(items), scope)]
        return [items[place] for place in scopes.places_within(_names(items), scope)]

    ops = picked(ops)
    wanted = {loop["name"] for loop in picked(loops)} | {op["loop"] for op in ops}
    in_scope = [loop for loop in loops if loop["name"] in wanted]
    return Contents(
        survey["mode"], in_scope, ops, picked(variables), _difference(_names(variables), scope)
    )


def _names(items: Sequence[Item]) -> list[str]:
    return [item["name"] for item in items]


def _placed(item: Item) -> Item:
    if "source" not in item:
        return item
    source = item["source"] or {}
    rest = {key: value for key, value in item.items() if key != "source"}
    return rest | {key: source.get(key) for key in ("file", "line", "library")}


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
