"""Edits that spare a script its needless tracing, and the overhead of Keras's calls."""

import ast

from loopbench.protocol.script_edits import (
    ON_BATCH,
    GraphRange,
    OnBatch,
    Signature,
    TensorArguments,
)
from loopbench.source import imports, settings
from loopbench.source.files import NoEdit, SourceFile, TextEdit, argument, called_name
from loopbench.source.wrapping import constant

_KEPT_ON_BATCH = ("x", "y", "sample_weight", "class_weight", "return_dict")
_WITHOUT_EFFECT = ("verbose", "batch_size", "shuffle")  # on the result of a single batch


def tensor_arguments(file: SourceFile, edit: TensorArguments) -> list[TextEdit]:
    call = file.call_at(edit.source, edit.name)
    file.arguments(call)
    tensorflow, splices = imports.tensorflow(file)
    for name, position in edit.arguments:
        if not (given := argument(call, name, position if position >= 0 else None)):
            raise NoEdit(f"the call at {edit.source} does not spell out `{name}`")
        opening, closing = constant(tensorflow, "\0", edit.dtype).split("\0")
        start, end = file.start(given), file.end(given)
        splices += [TextEdit(start, start, opening), TextEdit(end, end, closing)]
    return splices


def signature(file: SourceFile, edit: Signature, jit_compile: bool | None) -> list[TextEdit]:
    tensorflow, splices = imports.tensorflow(file)
    specs = (f"{tensorflow}.TensorSpec({list(s)}, {tensorflow}.{dtype})" for dtype, s in edit.specs)
    options: dict[str, object] = {"reduce_retracing": True}
    if edit.specs:
        options = {"input_signature": f"[{', '.join(specs)}]"}
    if jit_compile is not None:
        options["jit_compile"] = jit_compile
    return splices + settings.with_options(file, settings.maker_of(file, edit.source), options)


def graph_range(file: SourceFile, edit: GraphRange) -> list[TextEdit]:
    loops = [node for node in file.around(edit.source.line) if isinstance(node, ast.For)]
    over = getattr(loops[-1].iter, "func", None) if loops else None
    if not (isinstance(over, ast.Name) and (over.id, over.lineno) == ("range", edit.source.line)):
        raise NoEdit(f"the loop at {edit.source} is no `for` over range()")
    tensorflow, splices = imports.tensorflow(file)
    return [*splices, file.replacing(over, f"{tensorflow}.range")]


def on_batch(file: SourceFile, edit: OnBatch) -> list[TextEdit]:
    call = file.call_at(edit.source, edit.name)
    once = [k for k in call.keywords if k.arg == "epochs" and getattr(k.value, "value", 0) == 1]
    unwanted = [*once, *(keyword for keyword in call.keywords if keyword.arg in _WITHOUT_EFFECT)]
    others = [k.arg for k in call.keywords if k not in unwanted and k.arg not in _KEPT_ON_BATCH]
    if others or len(call.args) > (1 if edit.name == "predict" else 2):
        raise NoEdit(f"{ON_BATCH[edit.name]} does not take all the arguments at {edit.source}")
    if edit.name == "fit" and not isinstance(file.parents[call], ast.Expr):
        raise NoEdit(f"{edit.source} uses the History that fit returns")
    end = file.end(call.func)
    renamed = TextEdit(end - len(called_name(call) or ""), end, ON_BATCH[edit.name])
    return [renamed, *file.dropping(call, unwanted)]
