"""Finds the Python that an edit would freeze, skip or break, in lines that may not have run yet."""

import ast
import re
from collections.abc import Iterable, Iterator

from loopbench.protocol.hazards import Hazard, HazardKind
from loopbench.protocol.loop_graph import Source
from loopbench.source import names
from loopbench.source.files import NoEdit, SourceFile, UserFiles, argument, called_name
from loopbench.source.names import Code, imported_as, is_local, root_of

_READS_A_TENSOR = ("numpy", "item", "tolist")
_MUTATES = re.compile(
    r"append(left)?|extend|insert|pop(left)?|remove|clear|update|setdefault|add|put|sort|fill"
)
_SETS_A_VARIABLE = re.compile(r"assign(_add|_sub)?")
_LOGS = re.compile(r"debug|info|warning|error|writerow|writelines|set_description|set_postfix")
_OUTSIDE_EFFECTS = re.compile(r"(logging|warnings|wandb|mlflow|matplotlib|requests|subprocess)\..*")
_CLOCKS = re.compile(r"(time\.(?!sleep)|datetime\.|uuid\.|os\.urandom|secrets\.).*")
_PYTHON_RANDOM = re.compile(r"(numpy\.)?random\.\w+")
_MAKES_GENERATOR = re.compile(r"default_rng|RandomState|Generator|Random|PCG64|SeedSequence")
_DRAWS = re.compile(
    r"normal|uniform|integers|choices?|permutation|shuffle|rand(n|int|range)?|random|sample|gauss"
    r"|standard_\w+|binomial|poisson|exponential|beta|gamma"
)
_GRAPH_RANDOM = re.compile(r"tensorflow\..*\brandom(?![.\w]*(stateless|seed)).*")
_GUARDS = re.compile(r"tensorflow\..*(Assert|assert_\w+|check_numerics)")
_UNCOMPILABLE = re.compile(r"tensorflow\.(.*\.)?([pP]rint|\w*py_func\w*|(summary|strings|io)\..*)")
_CATCHES_OPS = re.compile(r"\b((Base)?Exception|OpError|InvalidArgumentError)\b")
_SETS_UP = ("__init__", "__post_init__", "build")


def in_python(files: UserFiles, roots: Iterable[Code], is_traced: bool) -> list[Hazard]:
    """What the code does, or depends on, besides its arguments and its ops.

    `is_traced` is for a tf.function, whose callbacks and variables stay live. Otherwise the code
    is a pipeline's, and may be run early, on several threads, or only in the first epoch.
    """
    found = []
    for code in names.reached(files, roots, into_callbacks=not is_traced):
        for node in names.walk(code.node, into_callbacks=not is_traced):
            if kind := python_hazard(files, code, node, is_traced):
                found.append(_hazard(kind, code.file, node))
            elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                found += _changes(files, code, node, is_traced)
    return list(dict.fromkeys(found))


def _hazard(kind: HazardKind, file: SourceFile, node: ast.AST) -> Hazard:
    named = node.func if isinstance(node, ast.Call) else node
    return Hazard(kind, file.source_of(node), ast.unparse(named) if called_name(named) else "")


def python_hazard(
    files: UserFiles, code: Code, node: ast.AST, is_traced: bool = True
) -> HazardKind | None:
    file = code.file
    if isinstance(node, ast.Global | ast.Nonlocal) or (is_traced and isinstance(node, ast.Yield)):
        return "python_effect"
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return "python_effect" if _outlives(code, node) else None
    if not isinstance(node, ast.Call):
        return None
    name, full = called_name(node) or "", imported_as(file, node.func) or ""
    owner = node.func.value if isinstance(node.func, ast.Attribute) and not full else None
    if _PYTHON_RANDOM.fullmatch(full):
        is_seeded = _MAKES_GENERATOR.fullmatch(name) and (node.args or node.keywords)
        return None if is_seeded else "python_random"
    if owner and _DRAWS.fullmatch(name) and _is_python_generator(files, code, owner):
        return "python_random"
    if not is_traced and _GRAPH_RANDOM.fullmatch(full):
        return "random_stream"
    if owner and name in _READS_A_TENSOR:
        return "needs_value" if is_traced else None
    if isinstance(node.func, ast.Name) and name == "next" and node.args:
        owner, name = node.args[0], "pop"
    changes = owner and (_MUTATES.fullmatch(name) or _LOGS.fullmatch(name))
    is_builtin = isinstance(node.func, ast.Name) and name in (
        "print",
        "input",
        is_traced and "open",
    )
    is_outside = _CLOCKS.fullmatch(full) or (is_traced and _OUTSIDE_EFFECTS.fullmatch(full))
    if is_builtin or is_outside or (owner and changes and _outlives(code, owner)):
        return "python_effect"
    return None


def _outlives(code: Code, node: ast.AST) -> bool:
    """Whether this is part of an object that the code did not make."""
    if not (root := root_of(node)):
        return False
    if not is_local(code.file, root, code.node):
        return True
    bound = names.bindings(names.scope_of(code.file, root))
    return all(isinstance(binding, ast.arg) for name, binding in bound if name == root.id)


def _is_python_generator(files: UserFiles, code: Code, owner: ast.expr) -> bool:
    if not _outlives(code, owner):
        return False
    name = called_name(owner) or ""
    made = [
        imported_as(file, value.func) or ""
        for file, value in names.assigned_to(files, name)
        if isinstance(value, ast.Call)
    ]
    if any(made):
        return any(map(_PYTHON_RANDOM.fullmatch, made))
    return bool(re.search("rng|random", name, re.I))


def _changes(
    files: UserFiles, code: Code, node: ast.Name | ast.Attribute, is_traced: bool
) -> Iterator[Hazard]:
    """The first place that gives another value to what the code reads here."""
    if isinstance(node, ast.Name) and is_local(code.file, node, code.node):
        return
    if (module := imported_as(code.file, node)) and not files.has_module(module):
        return
    name = called_name(node)
    scope = names.scope_of(code.file, node) if isinstance(node, ast.Name) and not module else None
    for file in [code.file] if scope else files.readable:
        for other in file.nodes:
            if type(other) is not type(node) and not (module and isinstance(other, ast.Name)):
                continue
            if isinstance(other, ast.Call) or called_name(other) != name:
                continue
            is_same = not isinstance(other, ast.Name) or names.scope_of(file, other) is (
                scope or file.tree
            )
            if is_same and _is_changed(file, other, is_traced) and _is_late(file, other, code):
                yield Hazard("changing_name", file.source_of(other), ast.unparse(node))
                return


def _is_changed(file: SourceFile, node: ast.AST, is_traced: bool) -> bool:
    while isinstance(parent := file.parents[node], ast.Subscript) and parent.value is node:
        node = parent
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return True
    method = parent.attr if isinstance(parent, ast.Attribute) else ""
    shuffled = isinstance(parent, ast.Call) and called_name(parent) == "shuffle"
    is_set = not is_traced and _SETS_A_VARIABLE.fullmatch(method)
    return bool(
        _MUTATES.fullmatch(method) or is_set or (shuffled and node in getattr(parent, "args", ()))
    )


def _is_late(file: SourceFile, change: ast.AST, reader: Code) -> bool:
    """Whether the change can come between two calls of the code."""
    around, shared = file.enclosing(change), set(reader.file.enclosing(reader.node))
    function = file.function_around(change)
    if reader.node in around or getattr(function, "name", "") in _SETS_UP:
        return False  # the first is the code's own effect, and is found as such
    if function and function not in shared:
        return True
    if any(isinstance(node, names.LOOPS) and node not in shared for node in around):
        # A loop that builds something is over before that is used.
        loop = [node for node in around if isinstance(node, names.LOOPS)][-1]
        return getattr(loop, "end_lineno", 0) >= _first_use(file, function, reader)
    return getattr(change, "lineno", 0) > _first_use(file, function, reader)


def _first_use(file: SourceFile, function: ast.AST | None, reader: Code) -> int:
    """The first line of this function, or of the file's top level, that may run the code."""
    if file is not reader.file:
        return 0
    defined = getattr(reader.node, "lineno", 0)
    name = getattr(reader.node, "name", None)
    uses = (
        node.lineno
        for node in file.nodes
        if isinstance(node, ast.Name | ast.Attribute)
        and called_name(node) == name
        and file.function_around(node) is function
    )
    first_loop = (
        node.lineno
        for node in file.nodes
        if isinstance(node, names.LOOPS)
        and node.lineno > defined
        and file.function_around(node) is function
    )
    return min(uses, default=min(first_loop, default=len(file.lines)))


def in_branches(files: UserFiles, roots: Iterable[Code]) -> list[Hazard]:
    """What XLA would drop or refuse, under a condition. A graph shows it only once it is traced."""
    found = []
    for code in names.reached(files, roots, into_callbacks=False):
        branches = (n for n in names.walk(code.node) if isinstance(n, ast.If | ast.IfExp))
        for file, node in names.reached(files, (Code(code.file, n) for n in branches), False):
            calls = (part for part in ast.walk(node) if isinstance(part, ast.Call))
            found += [_hazard(kind, file, c) for c in calls if (kind := _under_xla(file, c))]
    return list(dict.fromkeys(found))


def _under_xla(file: SourceFile, call: ast.Call) -> HazardKind | None:
    full, grows = imported_as(file, call.func) or "", argument(call, "dynamic_size", 2)
    if _GUARDS.fullmatch(full):
        return "guard"
    if full.endswith(".TensorArray") and grows and getattr(grows, "value", True):
        return "growing_array"
    is_op = _UNCOMPILABLE.fullmatch(full) or (full and called_name(call) in names.CALLBACKS)
    return "uncompilable" if is_op else None


def catching(files: UserFiles, sources: Iterable[Source]) -> list[Hazard]:
    """The handlers around these lines that would catch an op's error."""
    found = []
    for source in sources:
        try:
            file = files.holding(source)
            tries = [node for node in file.around(source.line) if isinstance(node, ast.Try)]
        except NoEdit:
            continue
        found += [
            Hazard("caught", file.source_of(handler))
            for node in tries
            for handler in node.handlers
            if handler.lineno > source.line
            and (not handler.type or _CATCHES_OPS.search(ast.unparse(handler.type)))
        ]
    return found
