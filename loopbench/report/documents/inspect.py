"""The answer of `inspect`: a program's loops, ops and trainable variables."""

from collections.abc import Iterator

from loopbench.findings.contents import Contents, Difference, ItemPlace, OpItem
from loopbench.report.document import BlankLine, Document, Part, Preformatted, Section, Table, Text
from loopbench.report.documents.caveats import call_notes
from loopbench.wording import counted, first_few

_USUAL_OPS = 20
_EAGER = "The program runs eagerly, so it has no graph loops or ops. Try --mode function."


def contents_document(contents: Contents, all_ops: bool = False) -> Document:
    parts: list[Part] = [Text(_EAGER)] if contents.mode == "eager" else []
    parts += [_loops(contents), _ops(contents, all_ops), _variables(contents)]
    if contents.tensorflow_difference:
        parts += [BlankLine(), _difference(contents.tensorflow_difference)]
    return Document([*parts, *call_notes(contents)])


def _loops(contents: Contents) -> Section:
    title = counted(len(contents.loops), "loop")
    if contents.other_loops:
        title += f" in this scope; outside it: {first_few(contents.other_loops)}"
    rows = [
        (
            loop["name"],
            "none (XLA)" if loop["compiled"] else loop["parallel_iterations"],
            _place(loop),
            loop["parent"],
        )
        for loop in contents.loops
    ]
    return Section([Table(("name", "parallel_iterations", "source", "inside"), rows)], title)


def _ops(contents: Contents, all_ops: bool) -> Section:
    ops = contents.ops if all_ops else sorted(contents.ops, key=_plainness)[:_USUAL_OPS]
    title = counted(len(contents.ops), "op")
    if len(ops) < len(contents.ops):
        title += f"; {len(ops)} shown, --all-ops lists them all"
    rows = [(op["name"], op["op"], op["loop"], _place(op)) for op in ops]
    return Section([Table(("name", "type", "loop", "source"), rows)], title)


def _variables(contents: Contents) -> Section:
    header = ("name", "shape", "dtype")
    rows = [(item["name"], item["shape"], item["dtype"]) for item in contents.variable_details]
    return Section([Table(header, rows)], counted(len(rows), "trainable variable"))


def _plainness(op: OpItem) -> tuple[bool, bool]:
    """The work in loops comes first."""
    return op["op"] in ("Const", "Identity", "Placeholder", "NoOp"), op["loop"] is None


def _place(item: ItemPlace) -> str | None:
    library = f" (in {item['library']})" if item["library"] else ""
    return f"{item['file']}:{item['line']}{library}" if item["file"] else None


def _difference(difference: Difference) -> Part:
    if difference.error:
        return Text(difference.error, wraps=False)
    title = (
        f"These scopes hold {counted(difference.selected, 'trainable variable')}. "
        f"tf.get_collection, which matches the start of a name, would give {difference.entries}."
    )
    return Section(list(_differing_variables(difference)), title)


def _differing_variables(difference: Difference) -> Iterator[Part]:
    kinds = {
        "Given twice or more, so an optimiser would update them that often": difference.twice,
        "Given although they are outside the scopes": difference.extra,
        "Left out although they are inside the scopes": difference.missing,
    }
    for title, names in kinds.items():
        if names:
            yield Preformatted(names, f"{title} ({len(names)})")
    if difference.reordered:
        yield Text("It gives them in the order of your scopes, not that of the graph.")
