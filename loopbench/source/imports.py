"""The name under which a file has a module, and where a line goes that must run before any op."""

import ast
from collections.abc import Collection
from pathlib import Path

from loopbench.source.files import SourceFile, TextEdit

_TENSORFLOW = ("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2")
_BRINGS_TENSORFLOW = ("tensorflow", "keras", "tf_keras", "tensorflow_probability")


def tensorflow(file: SourceFile, above: int | None = None) -> tuple[str, list[TextEdit]]:
    """Its name in the file, and the import that it takes if there is none `above` that line."""
    if name := _imported(file, _TENSORFLOW, above or len(file.lines) + 1):
        return name, []
    return "tf", [importing(file, "import tensorflow as tf")]


def module(file: SourceFile, name: str, alias: str, above: int) -> tuple[str, list[TextEdit]]:
    """The same for another module, which is imported as `alias` if that name is free."""
    if known := _imported(file, [name], above):
        return known, []
    if file.imports.get(alias, name) != name:  # as after `from tensorflow import keras`
        alias = file.unused_name(f"{name}_module")
    return alias, [importing(file, f"import {name}" + (f" as {alias}" if alias != name else ""))]


def _imported(file: SourceFile, modules: Collection[str], above: int) -> str | None:
    for statement in file.tree.body:
        if isinstance(statement, ast.Import) and statement.lineno < above:
            for alias in statement.names:
                if alias.name in modules:
                    return alias.asname or alias.name.partition(".")[0]
    return None


def importing(file: SourceFile, line: str) -> TextEdit:
    return file.inserting(before_any_op(file), [line])


def before_any_op(file: SourceFile) -> int:
    """A line number. What a program sets in its environment comes before it imports TensorFlow,
    and a module of its own may run an op as it is imported."""
    line, is_imported = 0, False
    for number, statement in enumerate(file.tree.body):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            if _is_own(file, statement):
                return statement.lineno
            is_imported |= any(name in _BRINGS_TENSORFLOW for name in _packages(statement))
        elif is_imported:
            break
        elif number or not ast.get_docstring(file.tree):
            continue
        line = (statement.end_lineno or 0) + 1
    return line or file.tree.body[0].lineno


def _packages(statement: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [(statement.module or "").partition(".")[0]]
    return [alias.name.partition(".")[0] for alias in statement.names]


def _is_own(file: SourceFile, statement: ast.Import | ast.ImportFrom) -> bool:
    folder = Path(file.path).parent
    return bool(getattr(statement, "level", 0)) or any(
        name == folder.name or (folder / name).is_dir() or (folder / f"{name}.py").is_file()
        for name in _packages(statement)
        if name not in _BRINGS_TENSORFLOW
    )
