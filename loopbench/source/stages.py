"""Edits to the stages of a tf.data pipeline."""

import ast
from collections.abc import Collection

from loopbench.protocol.script_edits import PipelineEdit
from loopbench.source import imports
from loopbench.source.files import SourceFile, TextEdit

_REGROUPS = ("batch", "padded_batch", "ragged_batch", "unbatch")  # a cache is quicker after these


def pipeline_edit(file: SourceFile, edit: PipelineEdit) -> list[TextEdit]:
    call = file.call_at(edit.source, edit.name)
    if edit.lever == "cache":
        end = file.end(_last_in_chain(file, call, _REGROUPS))
        return [TextEdit(end, end, ".cache()")]
    tensorflow, splices = imports.tensorflow(file)
    automatic = f"{tensorflow}.data.AUTOTUNE"
    if edit.lever == "prefetch":
        end = file.end(call)
        return [*splices, TextEdit(end, end, f".prefetch({automatic})")]
    setting = file.setting(
        call, edit.lever, edit.calls or automatic, 1 if edit.name == "map" else 3
    )
    return [setting] if edit.calls else [*splices, setting]


def _last_in_chain(file: SourceFile, call: ast.Call, methods: Collection[str]) -> ast.Call:
    while isinstance(method := file.parents[call], ast.Attribute) and method.attr in methods:
        if not isinstance(following := file.parents[method], ast.Call):
            break
        call = following
    return call
