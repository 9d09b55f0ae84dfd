"""A program's contents as tables."""

from collections.abc import Iterator

from loopbench.findings.contents import Contents, Difference, Item
from loopbench.report.terminal.check import call_lines
from loopbench.report.terminal.columns import aligned
from loopbench.wording import counted, first_few

_USUAL_OPS = 20


def listing(contents: Contents, all_ops: bool) -> Iterator[str]:
    if contents.mode == "eager":
        yield "The program runs eagerly, so it has no graph loops or ops. Try --mode function."
    others = f" in this scope; outside it: {first_few(contents.other_loops)}"
    yield counted(len(contents.loops), "loop") + others * bool(contents.other_loops)
    loops = [
        (
            x["name"],
            "none (XLA)" if x["compiled"] else x["parallel_iterations"],
            _place(x),
            x["parent"],
        )
        for x in contents.loops
    ]
    yield from aligned(("name", "parallel_iterations", "source", "inside"), loops)
    ops = contents.ops if all_ops else sorted(contents.ops, key=_plainness)[:_USUAL_OPS]
    cut = f"; {len(ops)} shown, --all-ops lists them all" if len(ops) < len(contents.ops) else ""
    yield counted(len(contents.ops), "op") + cut
    yield from aligned(
        ("name", "type", "loop", "source"),
        [(x["name"], x["op"], x["loop"], _place(x)) for x in ops],
    )
    yield counted(len(contents.variables), "trainable variable")
    variables = [(x["name"], x["shape"], x["dtype"]) for x in contents.variable_details]
    yield from aligned(("name", "shape", "dtype"), variables)
    if contents.tensorflow_difference:
        yield ""
        yield from _difference(contents.tensorflow_difference)
    yield from call_lines(contents)


def _plainness(op: Item) -> tuple[bool, bool]:
    """The work in loops comes first."""
    return op["op"] in ("Const", "Identity", "Placeholder", "NoOp"), op["loop"] is None


def _place(item: Item) -> str | None:
    library = f" (in {item['library']})" if item["library"] else ""
    return f"{item['file']}:{item['line']}{library}" if item["file"] else None


def _difference(difference: Difference) -> Iterator[str]:
    if difference.error:
        yield difference.error
        return
    yield (
        f"These scopes hold {counted(difference.selected, 'trainable variable')}. "
        f"tf.get_collection, which matches the start of a name, would give {difference.entries}."
    )
    kinds = {
        "Given twice or more, so an optimiser would update them that often": difference.twice,
        "Given although they are outside the scopes": difference.extra,
        "Left out although they are inside the scopes": difference.missing,
    }
    for title, names in kinds.items():
        if names:
            yield f"  {title} ({len(names)}):"
            yield from (f"    {name}" for name in names)
    if difference.reordered:
        yield "  It gives them in the order of your scopes, not that of the graph."
