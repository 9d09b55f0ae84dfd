"""A Python file as text and tree, the edits to it, and their diff."""

import ast
import contextlib
import difflib
import itertools
import linecache
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from loopbench.protocol.loop_graph import Source

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")  # str.splitlines also cuts at a form feed
_COMMA = re.compile(r"(?:[\s)]|#.*+)*?(?=,)")
_MARK = "\ufeff"


class NoEdit(Exception):
    """The source does not have the shape that the edit needs. The message is a clause on why."""


class TextEdit(NamedTuple):
    """Replaces the characters from `start` to `end`."""

    start: int
    end: int
    text: str


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self._mark = _MARK if text.startswith(_MARK) else ""
        self.text = text.removeprefix(_MARK)
        self.lines: list[str] = _LINE.findall(self.text)
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self._newline = next(iter(re.findall(r"\r\n|\r|\n", self.text)), "\n")

    @staticmethod
    def read(path: str) -> "SourceFile":
        """Line ends and a byte order mark are kept, so that a diff applies. Python's own cache has
        what is not a file of UTF-8: a notebook's cell, or a file that declares its encoding."""
        try:
            return SourceFile(path, Path(path).read_bytes().decode())
        except (OSError, UnicodeDecodeError):
            return SourceFile(path, "".join(linecache.getlines(path)))

    @cached_property
    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text)
        except (SyntaxError, ValueError):
            raise NoEdit(f"{Path(self.path).name} is not plain Python") from None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def enclosing(self, node: ast.AST) -> list[ast.AST]:
        """The nodes around this one, innermost first."""
        found = []
        while node in self.parents:
            found.append(node := self.parents[node])
        return found

    def function_around(self, node: ast.AST) -> ast.AST | None:
        return next((n for n in self.enclosing(node) if isinstance(n, ast.FunctionDef)), None)

    @cached_property
    def imports(self) -> dict[str, str]:
        """The full name behind each name that the file imports."""
        found = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                package = f"{node.module}." if node.module else ""
                found |= {alias.asname or alias.name: package + alias.name for alias in node.names}
        return found

    def source_of(self, node: ast.AST) -> Source:
        line = getattr(node, "lineno", 1)
        return Source(Path(self.path).name, line, self.lines[line - 1].strip()[:200])

    def unused_name(self, wanted: str) -> str:
        used = set(re.findall(r"(?<![.\w])\w+", self.text))
        numbered = (f"{wanted}_{number}" for number in itertools.count(2))
        return next(
            n for n in itertools.chain([wanted, f"graph_{wanted}"], numbered) if n not in used
        )

    def has(self, source: Source) -> bool:
        """Whether this is the source's file, with that line as it was when the program ran."""
        named = Path(self.path).name == source.file or not Path(self.path).is_file()
        there = self.lines[source.line - 1] if 0 < source.line <= len(self.lines) else ""
        return named and bool(source.text) and there.strip().startswith(source.text)

    def around(self, line: int) -> list[ast.stmt]:
        """The statements that hold the line, outermost first."""
        statements = (node for node in ast.walk(self.tree) if isinstance(node, ast.stmt))
        return [node for node in statements if first_line(node) <= line <= (node.end_lineno or 0)]

    def statement_at(self, source: Source) -> ast.stmt:
        if not (found := self.around(source.line)):
            raise NoEdit(f"{source} holds no statement to edit")
        return found[-1]

    def calls_on(self, source: Source, names: Iterable[str]) -> list[ast.Call]:
        """Python places a method's call on the line of its name."""
        calls = calls_in(self.statement_at(source), names)
        return [call for call in calls if source.line in (call.lineno, call.func.end_lineno)]

    def call_at(self, source: Source, name: str) -> ast.Call:
        on_line = self.calls_on(source, [name])
        named_there = [call for call in on_line if call.func.end_lineno == source.line]
        if len(found := named_there or on_line) != 1:
            raise NoEdit(f"{source} does not hold exactly one call of `{name}`")
        return found[0]

    def span_of_lines(self, first: int, last: int) -> tuple[int, int]:
        return self._starts[first - 1], self._starts[last]

    def taken(
        self, start: int, end: int, splices: Sequence[TextEdit]
    ) -> tuple[str, list[TextEdit]]:
        """The text of a span, with the edits that lie in it, and the edits that do not."""
        inside = [edit for edit in splices if start <= edit.start < end]
        edited = self.edited(inside)
        text = edited[start : len(edited) - len(self.text) + end]
        return text, [edit for edit in splices if edit not in inside]

    def defining(self, statement: ast.stmt, lines: Sequence[str]) -> TextEdit:
        """Puts a function above a statement and its comment, with the usual blank lines."""
        line, indent = first_line(statement), self.indent(statement)
        while line > 1 and self.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        blanks = [""] * (1 if indent else 2)
        before = [] if line == 1 or not self.lines[line - 2].strip() else blanks
        return self.inserting(line, [*before, *lines, *blanks], indent)

    def _offset(self, line: int, column: int) -> int:
        # The tree counts a line's bytes.
        return self._starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def start(self, node: ast.stmt | ast.expr | ast.keyword) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: ast.stmt | ast.expr | ast.keyword) -> int:
        assert node.end_lineno and node.end_col_offset is not None
        return self._offset(node.end_lineno, node.end_col_offset)

    def line_of(self, offset: int) -> int:
        return sum(start <= offset for start in self._starts)

    def spelling(self, node: ast.expr) -> str:
        return self.text[self.start(node) : self.end(node)]

    def replacing(self, node: ast.expr, text: str) -> TextEdit:
        return TextEdit(self.start(node), self.end(node), text)

    def indent(self, statement: ast.stmt) -> str:
        lead = self.text[self._starts[statement.lineno - 1] : self.start(statement)]
        if lead.strip():
            raise NoEdit(f"line {statement.lineno} holds more than one statement")
        return lead

    @cached_property
    def step(self) -> str:
        """One level of indentation, as the file has it."""
        bodies = (getattr(statement, "body", None) for statement in self.tree.body)
        leads = (re.match(r"[ \t]*", self.lines[body[0].lineno - 1]) for body in bodies if body)
        return next((lead[0] for lead in leads if lead and lead[0]), "    ")

    def inserting(self, line: int, lines: Iterable[str], indent: str = "") -> TextEdit:
        """Whole lines, above the one with this number."""
        at = self._starts[line - 1]
        text = "".join((indent + new if new else "") + self._newline for new in lines)
        if at == len(self.text) and not self.text.endswith(self._newline):
            text = self._newline + text
        return TextEdit(at, at, text)

    def nesting(
        self, statement: ast.stmt, above: Sequence[str], below: Sequence[str] = ()
    ) -> list[TextEdit]:
        """Puts the statement in a new block, which the lines `above` open."""
        indent, first, last = self.indent(statement), first_line(statement), statement.end_lineno
        assert last
        texts = (n for n in ast.walk(statement) if isinstance(n, ast.Constant | ast.JoinedStr))
        quoted = {k for n in texts for k in range(n.lineno + 1, (n.end_lineno or 0) + 1)}
        moved = (k for k in range(first, last + 1) if self.lines[k - 1].strip() and k not in quoted)
        return [
            self.inserting(first, above, indent),
            *(TextEdit(self._starts[k - 1], self._starts[k - 1], self.step) for k in moved),
            *([self.inserting(last + 1, below, indent)] if below else []),
        ]

    def setting(
        self, call: ast.Call, name: str, value: object, place: int | None = None
    ) -> TextEdit:
        """Gives a call this argument. `place` is where it stands if it is passed by position."""
        if given := argument(call, name, place):
            return self.replacing(given, str(value))
        if not (arguments := self.arguments(call)):
            return TextEdit(self.end(call) - 1, self.end(call) - 1, f"{name}={value}")
        comma = _COMMA.match(self.text, self.end(arguments[-1]), self.end(call))
        at = comma.end() if comma else self.end(call) - 1
        if not comma and "#" not in self.text[self.end(arguments[-1]) : at]:
            at = len(self.text[:at].rstrip())
        return TextEdit(at, at, f", {name}={value}")

    def arguments(self, call: ast.Call) -> list[ast.expr | ast.keyword]:
        """The call's arguments, in the order in which they are written."""
        starred = any(isinstance(given, ast.Starred) for given in call.args)
        if starred or not all(keyword.arg for keyword in call.keywords):
            raise NoEdit(f"the call on line {call.lineno} takes its arguments with * or **")
        return [*call.args, *call.keywords]

    def dropping(self, call: ast.Call, unwanted: Sequence[ast.AST]) -> Iterator[TextEdit]:
        arguments = self.arguments(call)
        if arguments and arguments[0] in unwanted:
            raise NoEdit(f"the call on line {call.lineno} has its arguments in an unusual order")
        for before, given in itertools.pairwise(arguments):
            if given in unwanted and (comma := _COMMA.match(self.text, self.end(before))):
                yield TextEdit(comma.end(), self.end(given), "")

    def edited(self, splices: Iterable[TextEdit]) -> str:
        """Edits at one place keep their order, and one that is given twice counts once."""
        parts, reached = [], 0
        for start, end, text in sorted(dict.fromkeys(splices), key=lambda edit: edit[:2]):
            if start < reached:
                raise NoEdit(f"two edits overlap on line {self.line_of(start)}")
            parts += [self.text[reached:start], text]
            reached = end
        changed = "".join(parts) + self.text[reached:]
        try:
            compile(changed, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except SyntaxError as error:
            raise NoEdit(f"the edit would not be valid Python: {error.msg}") from None
        return changed

    def diff(self, splices: Iterable[TextEdit], name: str) -> str:
        """The edits as a diff, in the form in which `patch -p0` and `git apply -p0` read it."""
        old, new = (_LINE.findall(self._mark + text) for text in (self.text, self.edited(splices)))
        if " " in name:
            name += "\t"  # which tells patch where such a name ends
        lines = difflib.unified_diff(old, new, name, name, n=1)
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)


class UserFiles:
    """The files in which a program's lines are looked for."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.all = [SourceFile.read(path) for path in dict.fromkeys(paths)]

    @staticmethod
    def of(files: Iterable[SourceFile]) -> "UserFiles":
        found = UserFiles(())
        found.all = list(files)
        return found

    @cached_property
    def readable(self) -> list[SourceFile]:
        """Those that are plain Python, with the modules beside them that they import."""
        found, waiting = [], list(self.all)
        for file in waiting:  # grows as it goes
            with contextlib.suppress(NoEdit):
                dotted = (name.split(".") for name in file.imports.values())
                modules = (parts[:n] for parts in dotted for n in range(1, len(parts) + 1))
                paths = {f"{Path(file.path).parent.joinpath(*module)}.py" for module in modules}
                new = sorted(paths - {other.path for other in waiting})
                waiting += [SourceFile.read(path) for path in new if Path(path).is_file()]
                found.append(file)
        return found

    def has_module(self, dotted: str) -> bool:
        """Whether a full name, as of an import, lies in one of these files."""
        if dotted.startswith(("tensorflow.", "keras.", "numpy.")):
            return False
        return any(Path(file.path).stem in dotted.split(".") for file in self.readable)

    def as_written(self, source: Source, texts: Mapping[str, str]) -> Source | None:
        """Takes a line of the edited `texts`. None for one that an edit added."""
        edited = (f for f in self.readable if f.path in texts and Path(f.path).name == source.file)
        if not (file := next(edited, None)):
            return source
        old, new = (
            [line.strip() for line in f.lines] for f in (file, SourceFile("", texts[file.path]))
        )
        line = _line_before(old, new, source.line - 1)
        return None if line is None else replace(source, line=line + 1, text=old[line][:200])

    def holding(self, source: Source) -> SourceFile:
        for file in self.all:
            if file.has(source):
                return file
        raise NoEdit(f"{source.file} cannot be found, or has changed since the program ran")


def _line_before(old: list[str], new: list[str], place: int) -> int | None:
    """Where a line of the new text stood in the old, if an edit kept, moved or changed it."""
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for kind, start, end, first, last in blocks:
        if first <= place < last:
            if kind == "equal":
                return start + place - first
            gone = [n for k, low, high, *_ in blocks if k != "equal" for n in range(low, high)]
            if moved := [n for n in gone if old[n] == new[place]]:
                return min(moved, key=lambda n: abs(n - place))
            alike = difflib.get_close_matches(new[place], old[start:end], 1)
            return old.index(alike[0], start) if alike else None
    return None


def first_line(statement: ast.stmt) -> int:
    return min(part.lineno for part in (statement, *getattr(statement, "decorator_list", ())))


def loop_header(loop: ast.For | ast.While) -> str:
    parts = (loop.target, loop.iter) if isinstance(loop, ast.For) else (loop.test,)
    return " in ".join(map(ast.unparse, parts))


def called_name(node: ast.AST) -> str | None:
    """The last part of a dotted name, or of the one that a call calls."""
    named = node.func if isinstance(node, ast.Call) else node
    return getattr(named, "attr", None) or getattr(named, "id", None)


def calls_in(node: ast.AST, names: Iterable[str]) -> list[ast.Call]:
    """Outermost first."""
    return [n for n in ast.walk(node) if isinstance(n, ast.Call) and called_name(n) in set(names)]


def argument(call: ast.Call, name: str, place: int | None = None) -> ast.expr | None:
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    return call.args[place] if place is not None and place < len(call.args) else None
