"""Compiles a script's files for a rerun: with any edit, and with the watched code marked.

The marks are in the syntax tree alone. AutoGraph reads the text, and so never meets them.
This file does not import TensorFlow.
"""

import ast
import types
from pathlib import Path

from loopbench.protocol.reruns import Rerun, WatchedCode
from loopbench.source.files import called_name, loop_header
from loopbench.worker.program.edited_code import lodged

WATCHER = "__loopbench_watcher__"  # a builtin, with the methods `call` and `iteration`


def code_for(path: str, rerun: Rerun) -> types.CodeType | None:
    """None for a file that runs as it is."""
    is_watched = path in rerun.files and rerun.watched != WatchedCode()
    if not (path in rerun.texts or is_watched):
        return None
    name, text = lodged(path, rerun.texts[path]) if path in rerun.texts else (path, None)
    tree = ast.parse(Path(path).read_bytes() if text is None else text, name)
    marked = ast.fix_missing_locations(_Marker(rerun.watched).visit(tree))
    return compile(marked, name, "exec", dont_inherit=True)


class _Marker(ast.NodeTransformer):
    def __init__(self, watched: WatchedCode) -> None:
        self._calls, self._loops = watched.calls, dict(watched.loops)
        self._unused: set[ast.expr] = set()

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self._unused.add(node.value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if called_name(node) in self._calls:
            is_used = ast.Constant(node not in self._unused)
            node.func = ast.copy_location(_watcher("call", node.func, is_used), node.func)
        return node

    def _visit_loop(self, node: ast.For | ast.While) -> ast.AST:
        names = self._loops.get(loop_header(node))
        self.generic_visit(node)
        if names is not None:
            readers = (ast.parse(f"lambda: {name}", mode="eval").body for name in names)
            block = ast.With([ast.withitem(_watcher("iteration", *readers))], node.body)
            for part in ast.walk(block.items[0]):
                ast.copy_location(part, node)
            node.body = [ast.copy_location(block, node)]
        return node

    visit_For = visit_While = _visit_loop


def _watcher(method: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(WATCHER, ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])
