"""Keeps the lines of a statement apart in the code that AutoGraph generates.

AutoGraph writes each statement on one line, and maps that to whichever part of the user's stood
furthest left. All ops of a call that spans several lines then seem to come from one of them.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("find how AutoGraph loads its code"):
    import gast
    from tensorflow.python.autograph.pyct import anno, ast_util, loader, origin_info, parser


@contextlib.contextmanager
def keeping_lines_apart() -> Iterator[None]:
    original = loader.load_ast

    def load(nodes: Any, *args: Any, **kwargs: Any) -> Any:
        nodes = nodes if isinstance(nodes, list | tuple) else (nodes,)
        if not kwargs.get("include_source_map"):
            return original(nodes, *args, **kwargs)
        source = _spread(nodes)
        module, _ = loader.load_source(source, kwargs.get("delete_on_exit", True))
        lines = origin_info.create_source_map(nodes, source, module.__file__)
        for part, origin in reversed(_parts(nodes, source)):  # so the first on a line decides
            lines[origin_info.LineLocation(module.__file__, part.lineno)] = origin
        return module, source, lines

    with patched(loader, "load_ast", load):
        yield


def _spread(nodes: Any) -> str:
    """The code, with a line for each part of a statement that spans several."""
    source = parser.unparse(nodes)
    parts = _parts(nodes, source)
    origins: dict[int, set[int]] = {}
    for part, origin in parts:
        origins.setdefault(part.lineno, set()).add(origin.loc.lineno)
    marks = []
    for part, _ in parts:
        if len(origins[part.lineno]) > 1:
            marks += [
                (part.lineno, part.col_offset, b"(\n"),
                (part.end_lineno, part.end_col_offset, b"\n)"),
            ]
    lines = source.encode().split(b"\n")  # columns count bytes
    for line, column, mark in sorted(marks, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + mark + lines[line - 1][column:]
    return b"\n".join(lines).decode()


def _parts(nodes: Any, source: str) -> list[tuple[Any, Any]]:
    """The user's calls and operators in the generated code, in its order, each with its origin."""
    parsed = parser.parse(source, preamble_len=0, single_node=False)
    everything = [node for root in parsed for node in gast.walk(root)]
    strings = (node for node in everything if isinstance(node, gast.JoinedStr))
    unbreakable = {id(node) for string in strings for node in gast.walk(string)}
    found = [
        (part, origin)
        for before, part in ast_util.parallel_walk(nodes, parsed)
        if _may_make_ops(part) and id(part) not in unbreakable
        if (origin := anno.getanno(before, anno.Basic.ORIGIN, default=None))
    ]
    return sorted(found, key=lambda pair: (pair[0].lineno, pair[0].col_offset))


def _may_make_ops(node: Any) -> bool:
    if isinstance(node, gast.Call):
        return getattr(node.func, "attr", None) == "converted_call"
    return isinstance(node, gast.BinOp | gast.Subscript) and not isinstance(
        getattr(node, "ctx", None), gast.Store | gast.Del
    )
