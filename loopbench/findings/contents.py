"""A program's loops, ops and trainable variables, filtered by scope."""

from collections import Counter
from dataclasses import asdict, dataclass, field

from pydantic import computed_field
from typing_extensions import TypedDict

from loopbench import scopes
from loopbench.answers import Answer
from loopbench.errors import InputError
from loopbench.graph.scope import Member, in_scope, loops_in_scope, loops_matching
from loopbench.protocol.evidence import BuiltLoop, BuiltOp, Listed, Mode
from loopbench.protocol.loop_graph import LoopGraph, Source


# The items are dicts, since the Python API gives them as the JSON has them.
class ItemPlace(TypedDict):
    file: str | None
    """The file of your line that made it; null if it has no line, as in an exported model."""
    line: int | None
    """The number of that line."""
    library: str | None
    """Where a library built it on that line's behalf, if one did."""


class LoopItem(ItemPlace):
    name: str
    """Its name in the graph, for `--scope`."""
    parent: str | None
    """The loop around it."""
    parallel_iterations: int
    """The program's own value."""
    compiled: bool
    """Whether XLA compiles it, and so ignores parallel_iterations."""
    compiled_at: dict[str, str | int | None] | None
    """The line that asks for XLA, with its `file`, `line`, `text`, `library` and `called_from`."""
    gradient_of: str | None
    """The forward loop, if this one computes its gradient."""


class OpItem(ItemPlace):
    name: str
    """Its name in the graph, for `--scope`."""
    op: str
    """Its type, such as MatMul."""
    loop: str | None
    """The innermost loop around it."""
    variables: list[str]
    """The variables that it reads or writes."""


class VariableItem(TypedDict):
    name: str
    """Its name, for `--scope`."""
    shape: list[int | None] | None
    """Its shape, with null for what is unknown."""
    dtype: str
    """Its type, such as float32."""


@dataclass(frozen=True)
class Difference:
    """How the variables from `tf.get_collection`, scope by scope, differ from loopbench's."""

    selected: int
    """How many variables loopbench selects."""
    entries: int | None
    """How many tf.get_collection gives, repeats included; null if it raises."""
    twice: list[str] = field(default_factory=list)
    """The variables that it gives twice or more, so that an optimiser would update them that
    often."""
    extra: list[str] = field(default_factory=list)
    """Those that it gives although they are outside the scopes."""
    missing: list[str] = field(default_factory=list)
    """Those that it leaves out although they are inside."""
    reordered: bool = False
    """Whether it gives them in another order than the graph's."""
    error: str | None = None
    """What it raises, if a scope is no regular expression."""


@dataclass(frozen=True)
class Contents(Answer):
    mode: Mode | None
    """How the program is run. An eager one has no graph loops or ops."""
    loops: list[LoopItem]
    """The loops that the scopes pick, which are those that every other command sets."""
    ops: list[OpItem] = field(repr=False)
    """All the ops in the scopes."""
    variable_details: list[VariableItem] = field(repr=False)
    """The trainable variables in the scopes."""
    tensorflow_difference: Difference | None
    """How the variables from tf.get_collection, scope by scope, would differ; null if they would
    not."""
    other_loops: list[str] = field(default_factory=list)
    """The names of the loops outside the scopes."""

    @computed_field
    @property
    def variables(self) -> list[str]:
        """The names of `variable_details`."""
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
        [_loop_item(loops[name]) for name in picked],
        [_op_item(op) for op in ops],
        [
            VariableItem(name=variable.name, shape=variable.shape, dtype=variable.dtype)
            for variable in (listing.variables[place] for place in places(variables, scope))
        ],
        _difference(variables, scope),
        [name for name in loops if name not in picked],
    )


def _loop_item(loop: BuiltLoop) -> LoopItem:
    return {
        "name": loop.name,
        "parent": loop.parent,
        "parallel_iterations": loop.parallel_iterations,
        "compiled": loop.compiled,
        "compiled_at": asdict(loop.compiled_at) if loop.compiled_at else None,
        "gradient_of": loop.gradient_of,
        **_place(loop.source),
    }


def _op_item(op: BuiltOp) -> OpItem:
    place = _place(op.source)
    return {"name": op.name, "op": op.op, "loop": op.loop, "variables": op.variables, **place}


def _place(source: Source | None) -> ItemPlace:
    if not source or not source.line:
        return {"file": None, "line": None, "library": None}
    return {"file": source.file, "line": source.line, "library": source.library}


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
