"""A program's contents as tables."""

from collections.abc import Iterator

from loopbench.findings.contents import Contents, Difference, Item
from loopbench.report.terminal.check import call_lines
from loopbench.report.terminal.columns import aligned
from loopbench.wording import counted

_USUAL_OPS = 20


def listing(contents: Contents, all_ops: bool) -> Iterator[str]:
    if contents.mode == "eager":
        yield "The program runs eagerly, so it has no graph loops or ops. Try --mode function."
    yield counted(len(contents.loops), "loop")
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
        f"tf.get_collection, which matches by prefix, gives {difference.entries} for this list "
        f"where whole path parts select {difference.selected}."
    )
    kinds = {
        "Twice or more, and so updated that often by an optimiser": difference.twice,
        "Only from tf.get_collection": difference.extra,
        "Missed by tf.get_collection": difference.missing,
    }
    for title, names in kinds.items():
        if names:
            yield f"  {title} ({len(names)}):"
            yield from (f"    {name}" for name in names)
    if difference.reordered:
        yield "  They come in the list's order, not the graph's."
