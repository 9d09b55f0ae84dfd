"""Edits that make a tf.function of eager code: of a function, of one call, or of a loop's body."""

import ast
import itertools
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loopbench.protocol.script_edits import Wrapped
from loopbench.source import imports, names
from loopbench.source.files import (
    NoEdit,
    SourceFile,
    TextEdit,
    UserFiles,
    called_name,
    first_line,
    loop_header,
)
from loopbench.source.hazards import python_hazard
from loopbench.source.names import Code

_DATA = {  # the arguments that a loop runs over, by their positions
    "map_fn": {1: "elems"},
    "while_loop": {2: "loop_vars"},
    **{name: {1: "elems", 2: "initializer"} for name in ("scan", "foldl", "foldr")},
}
_LEAVES = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.FunctionDef, ast.Try, ast.Raise)


class Wrapping(NamedTuple):
    splices: list[TextEdit]  # all of the file's
    function: str  # the name of the tf.function
    results: tuple[str, ...] = ()  # the names that a loop's body leaves for later lines
    counts: bool = False  # it is passed the counter of a Python loop


def wrapped(
    file: SourceFile, edit: Wrapped, jit_compile: bool = False, earlier: Sequence[TextEdit] = ()
) -> Wrapping:
    """`earlier` are the file's other edits, which any code that is moved takes along."""
    tensorflow, splices = imports.tensorflow(file, edit.source.line)
    options = ["jit_compile=True"] * jit_compile + ["reduce_retracing=True"] * edit.any_shape
    decorator = f"@{tensorflow}.function" + (f"({', '.join(options)})" if options else "")
    wrapper = _Wrapper(file, edit, tensorflow, decorator, [*splices, *earlier])
    return {"function": wrapper.function, "call": wrapper.call, "loop": wrapper.loop}[edit.what]()


def watched_loop(file: SourceFile, edit: Wrapped) -> tuple[str, tuple[str, ...]]:
    return loop_header(_loop_at(file, edit)), wrapped(file, edit).results


def _loop_at(file: SourceFile, edit: Wrapped) -> ast.For | ast.While:
    if not isinstance(loop := file.statement_at(edit.source), ast.For | ast.While):
        raise NoEdit(f"{edit.source} is no `for` or `while` statement")
    return loop


class _Wrapper(NamedTuple):
    file: SourceFile
    edit: Wrapped
    tensorflow: str
    decorator: str
    splices: list[TextEdit]

    def function(self) -> Wrapping:
        node = self.file.statement_at(self.edit.source)
        if not isinstance(node, ast.FunctionDef):
            raise NoEdit(f"{self.edit.source} defines no function")
        above = self.file.inserting(node.lineno, [self.decorator], self.file.indent(node))
        return Wrapping([*self.splices, above], node.name)

    def call(self) -> Wrapping:
        file, call = self.file, self.file.call_at(self.edit.source, self.edit.name)
        data, passed, splices = _DATA.get(self.edit.name, {}), {}, list(self.splices)
        for place, given in enumerate(file.arguments(call)):
            keyword = given.arg if isinstance(given, ast.keyword) else data.get(place)
            value = given.value if isinstance(given, ast.keyword) else given
            varies = not isinstance(value, ast.Lambda) and self._varying([value], call)
            if keyword in data.values() or (varies and not isinstance(value, ast.Name)):
                name = value.id if isinstance(value, ast.Name) else keyword or f"argument{place}"
                passed[name] = value
        others = self._varying([call], call, but=passed.values())
        # In the text that moves, each of those arguments gives way to its parameter.
        splices += (file.replacing(value, name) for name, value in passed.items())
        start, end = file.start(call), file.end(call)
        body, splices = file.taken(start, end, splices)
        first = next(iter(call.args), None)
        of = f"_{first.id}" if data and isinstance(first, ast.Name) else ""
        function = file.unused_name(f"{self.edit.name.removesuffix('_fn')}{of or '_graph'}")
        arguments = [*map(file.spelling, passed.values()), *map(self._passed, others)]
        head = f"def {function}({', '.join([*passed, *(name.id for name in others)])}):"
        lead, *rest = body.splitlines()
        indent = file.lines[call.lineno - 1].removesuffix(file.lines[call.lineno - 1].lstrip())
        lines = [f"return {lead}", *(line.removeprefix(indent) for line in rest)]
        definition = [self.decorator, head, *(file.step + line for line in lines)]
        top = file.around(call.lineno)[0]
        splices += [
            file.defining(top, definition),
            TextEdit(start, end, f"{function}({', '.join(arguments)})"),
        ]
        return Wrapping(splices, function, counts=any(map(self._is_counter, others)))

    def loop(self) -> Wrapping:
        file, loop = self.file, _loop_at(self.file, self.edit)
        body = self._graph_lines(loop)
        scope = file.function_around(loop) or file.tree
        around = itertools.takewhile(lambda node: node is not scope, file.enclosing(loop))
        outermost = [loop, *(node for node in around if isinstance(node, ast.For | ast.While))][-1]
        block = ast.Module(body, [])
        stored = dict(
            sorted(names.bindings(block), key=lambda bound: -getattr(bound[1], "lineno", 0))
        )
        changing = {name for name, _ in names.bindings(outermost)}
        given = {
            name.id: name
            for name in names.loaded(block)
            if name.id in changing
            and names.scope_of(file, name) is scope
            and not _is_set_before(file, name, stored.get(name.id), body)
        }
        first, last = first_line(body[0]), body[-1].end_lineno or 0
        outside = {name.id for name in names.loaded(scope) if not first <= name.lineno <= last}
        results = tuple(sorted(name for name in stored if name in outside or name in given))
        is_training = any(called_name(node) == "GradientTape" for node in ast.walk(block))
        function = file.unused_name("train_step" if is_training else "step")
        start, end = file.span_of_lines(first, last)
        text, splices = file.taken(start, end, self.splices)
        lines = textwrap.dedent("\n".join(text.splitlines())).split("\n")
        lines += [f"return {', '.join(results)}"] if results else []
        head = f"def {function}({', '.join(given)}):"
        definition = [self.decorator, head, *(line and file.step + line for line in lines)]
        call = f"{function}({', '.join(map(self._passed, given.values()))})"
        call = f"{', '.join(results)} = {call}" if results else call
        new_line = file.inserting(first, [call], file.indent(body[0])).text
        splices += [file.defining(outermost, definition), TextEdit(start, end, new_line)]
        return Wrapping(splices, function, results, any(map(self._is_counter, given.values())))

    def _graph_lines(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        """The statements around the edit's line that a graph can hold."""
        for fits, group in itertools.groupby(loop.body, self._fits_a_graph):
            run = list(itertools.dropwhile(lambda s: not _has_call(s), group))
            if fits and run and run[0].lineno <= self.edit.line <= (run[-1].end_lineno or 0):
                return run
        raise NoEdit(f"line {self.edit.line} mixes TensorFlow's ops with other Python")

    def _fits_a_graph(self, statement: ast.stmt) -> bool:
        code, files = Code(self.file, statement), UserFiles.of([self.file])
        for node in ast.walk(statement):
            called = node.func if isinstance(node, ast.Call) else node
            is_numpy = (names.imported_as(self.file, called) or "").startswith("numpy.")
            is_cast = isinstance(node, ast.Call) and called_name(node) in ("float", "int")
            if isinstance(node, _LEAVES) or is_cast or (is_numpy and called is not node):
                return False
            if python_hazard(files, code, node):
                return False
        return True

    def _varying(
        self, nodes: Iterable[ast.AST], call: ast.Call, but: Iterable[ast.AST] = ()
    ) -> list[ast.Name]:
        """The names that a function at the top of the file cannot see, or would freeze."""
        file, left_out = self.file, {part for node in but for part in ast.walk(node)}
        loops = (node for node in file.enclosing(call) if isinstance(node, ast.For | ast.While))
        changing = {name for loop in loops for name, _ in names.bindings(loop)}
        found = {
            name.id: name
            for node in nodes
            for name in names.loaded(node)
            if name not in left_out
            and not names.is_local(file, name, call)
            and (name.id in changing or names.scope_of(file, name) is not file.tree)
        }
        given = {node.id for node in but if isinstance(node, ast.Name)}
        return [name for name in found.values() if name.id not in given]

    def _is_counter(self, name: ast.Name) -> bool:
        loops = (n for n in self.file.nodes if isinstance(n, ast.For | ast.comprehension))
        return any(
            getattr(loop.target, "id", None) == name.id
            and isinstance(getattr(loop.iter, "func", None), ast.Name)
            and called_name(loop.iter) == "range"
            for loop in loops
        )

    def _passed(self, name: ast.Name) -> str:
        """A Python number would have the function traced again for each value."""
        return (
            constant(self.tensorflow, name.id, self.edit.dtype)
            if self._is_counter(name)
            else name.id
        )


def constant(tensorflow: str, value: str, dtype: str | None) -> str:
    return f"{tensorflow}.constant({value}{f', {tensorflow}.{dtype}' if dtype else ''})"


def _has_call(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Call | ast.MatMult) for node in ast.walk(statement))


def _is_set_before(
    file: SourceFile, name: ast.Name, first_store: ast.AST | None, body: list[ast.stmt]
) -> bool:
    """Whether these lines always give the name a value of their own before they read it here."""
    if not first_store:
        return False
    around = file.enclosing(first_store)
    statement = next(node for node in around if isinstance(node, ast.stmt))
    inner = itertools.takewhile(lambda node: node not in body, around)
    holders = [*inner, *(node for node in around if node in body)]
    if any(isinstance(n, ast.If) and n not in file.enclosing(name) for n in holders):
        return False
    is_block = isinstance(statement, ast.With | ast.For)
    return name.lineno > (statement.lineno if is_block else statement.end_lineno or 0)
