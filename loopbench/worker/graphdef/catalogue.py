"""The ops and loops of a program as it was built, with every called function opened up."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tensorflow as tf

from loopbench import scopes
from loopbench.graph.effects import is_print
from loopbench.graph.scope import Member, loops_in_scope
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.loop_graph import Source
from loopbench.worker.graphdef.library import callees, functions_by_name
from loopbench.worker.graphdef.nodes import (
    ENTERS,
    PASSES_ON,
    WHILES,
    data_inputs,
    frame_name,
    must_compile,
    node_name,
)
from loopbench.worker.graphdef.origins import Origins
from loopbench.worker.tf_private.functions import WRAPPER
from loopbench.worker.tf_private.graphs import op_definition

RESTORING = "loopbench_restore"  # the scope of the ops that put a recording's state in place
# The prefix that inlining gives a function's ops, where it is not the attribute's own name.
_PARTS = {"then_branch": "then/", "else_branch": "else/", "f": "", "": ""}
_INLINED_PART = re.compile(r"/(body|cond|then|else|branch\d+)/_\d+(?=/)")
_RUNS_IN_PLACE = re.compile(r"(Stateless)?(While|If|Case)|(Stateful)?PartitionedCall")
_GRADIENT_OF = re.compile(r".*\bgradients(?:_\d+)?/(.+)_grad(?:_\d+)?/")
_OPTIMISER_PART = re.compile(r"(?:ConstantFolding\w*|ArithmeticOptimizer)/(?:[A-Z]\w*?_)?")
_GRADIENT_FRAME = re.compile(r".*\bgradients(?:_\d+)?/(.+)")
_GRADIENT_BODY = re.compile(r"(.+)_grad_\d+(?:_\d+)?")
_FORWARD_BODY = re.compile(r"(.+?)(?:_rewritten)*(?:_\d)?")
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
Given = Sequence[str | None]  # for each argument of a function, the variable that it is, if any


@dataclass
class OpSite:
    """One op, at one place from which it is called."""

    node: Any  # its NodeDef
    path: str
    owner: str  # the library function that holds it; empty for the program's own graph
    loop: str | None
    function: Any  # the FunctionDef that holds it; None in a Session's own graph
    beside: dict[str, Any]  # the NodeDefs there, by name
    origins: Origins
    variables: list[str] = field(default_factory=list)  # those that it reads or writes

    @cached_property
    def source(self) -> Source | None:
        return self.origins.source(self.function, self.node.name)

    @cached_property
    def own_message(self) -> str:
        """For a print: the fixed text that it starts with."""
        text, start = self.beside.get(node_name(self.node.input[0])), b""
        if self.node.op == "Print":
            start = self.node.attr["message"].s
        elif text and text.op == "StringFormat":
            start = text.attr["template"].s.split(text.attr["placeholder"].s)[0]
        elif text and text.op == "Const":
            start = tf.make_ndarray(text.attr["value"].tensor).item()
        return start.decode(errors="replace")

    @property
    def added_message(self) -> str:
        """A label for a print that has none, without which its records could not be told apart."""
        if self.own_message.strip(" \t\r\n:=["):
            return ""
        return f"line{self.source.line}:" if self.source and self.source.line else "print:"


@dataclass
class LoopSite:
    name: str
    parent: str | None
    parallel_iterations: int
    compiled: bool  # inside XLA, which ignores the setting
    sites: list[OpSite] = field(default_factory=list)  # the ops that carry the setting


class Catalogue:
    def __init__(self, definition: Any, origins: Origins, top: str = "", given: Given = ()) -> None:
        """Takes a GraphDef. `top` is the function in its library that is the program, if any, and
        `given` is what that function is called with."""
        self.sites: dict[str, OpSite] = {}  # by the name that the op has once functions are inlined
        self.loops: dict[str, LoopSite] = {}
        self.calls_with_loops: list[OpSite] = []  # other than those that XLA compiles
        self.opaque: set[str] = set()  # the functions that XLA, tf.data or the like runs
        self._origins, self._definition = origins, definition
        self._library = functions_by_name(definition)
        function = self._library[top] if top else None
        if compiled := bool(function and must_compile(function.attr)):
            self.opaque |= {"", top}
        self._walk(function, "", "", "", None, compiled, given)

    def _walk(
        self,
        function: Any,
        owner: str,
        key: str,
        path: str,
        loop: str | None,
        compiled: bool,
        given: Given,
    ) -> None:
        nodes = function.node_def if function else self._definition.node
        beside = {node.name: node for node in nodes if not node.name.startswith(RESTORING)}
        frames: dict[str, str | None] = {}  # in TF1's control flow, the loop of an op's outputs
        # A branch is not given the condition, so arguments are matched from the last.
        arguments = [argument.name for argument in function.signature.input_arg] if function else []
        passed = dict(zip(arguments[::-1], given[::-1], strict=False))
        for name, node in beside.items():
            before = (node_name(text) for text in node.input)
            inside = next((frames[b] for b in before if b in frames), loop)
            site = self.sites[key + name] = OpSite(
                node, path + name, owner, inside, function, beside, self._origins
            )
            taken = [_variable_behind(text, beside, path, passed) for text in data_inputs(node)]
            functions = _called_functions(node)
            if node.op not in PASSES_ON and not functions:
                site.variables = list(filter(None, taken))
            if node.op in ENTERS:
                frame = frame_name(node).removesuffix("/while_context")
                inside = self._add_loop(path + frame, site, compiled)
            elif node.op in ("Exit", "RefExit") and inside:
                inside = self.loops[inside].parent
            frames[name] = inside
            if node.op in WHILES:
                # Outside a tf.function, names start afresh in each body and branch.
                unique = key + name if site.path in self.loops else site.path
                inside = self._add_loop(unique, site, compiled)
            for part, called in functions:
                if body := self._library.get(called):
                    body_path = f"{site.path}/" if not part else path
                    in_xla = compiled or must_compile(node.attr)
                    runs = called == node.op or _RUNS_IN_PLACE.fullmatch(node.op)
                    if in_xla or must_compile(body.attr) or not runs or owner in self.opaque:
                        self.opaque.add(called)
                    known = len(self.loops)
                    self._walk(
                        body, called, f"{key}{name}/{part}", body_path, inside, in_xla, taken
                    )
                    has_loops = len(self.loops) > known
                    if has_loops and not in_xla and node.op.endswith("PartitionedCall"):
                        self.calls_with_loops.append(site)

    def _add_loop(self, name: str, site: OpSite, compiled: bool) -> str:
        setting = site.node.attr["parallel_iterations"].i
        self.loops.setdefault(name, LoopSite(name, site.loop, setting, compiled)).sites.append(site)
        return name

    def site_of(self, executed_name: str) -> tuple[OpSite | None, bool]:
        """The op that an executed node came from, and whether it is that op, not a part of it."""
        name = _INLINED_PART.sub(r"/\1", executed_name.replace(f"{WRAPPER}/", ""))
        name = name.removeprefix("Func/")
        for candidate in (name, _OPTIMISER_PART.sub("", name)):
            if candidate in self.sites:
                return self.sites[candidate], True
        while name and name not in self.sites:
            name = name.rpartition("/")[0]
        return self.sites.get(name), False

    def path_of(self, executed_name: str) -> str:
        """The name that the user knows an executed node by."""
        site, exact = self.site_of(executed_name)
        return site.path if site and exact else executed_name.replace(f"{WRAPPER}/", "")

    @cached_property
    def forward_loops(self) -> dict[str, str]:
        """For each loop that computes a gradient, the loop that it is the gradient of."""
        firsts = {name: loop.sites[0].node for name, loop in self.loops.items()}
        bodies = {n: node.attr["body"].func.name for n, node in firsts.items() if node.op in WHILES}
        frames = {n: frame_name(node) for n, node in firsts.items() if node.op in ENTERS}
        forward = {m[1]: n for n, body in bodies.items() if (m := _FORWARD_BODY.fullmatch(body))}
        forward |= {frame: name for name, frame in frames.items()}
        matches = {name: _GRADIENT_BODY.fullmatch(body) for name, body in bodies.items()}
        matches |= {name: _GRADIENT_FRAME.fullmatch(frame) for name, frame in frames.items()}
        return {name: forward[m[1]] for name, m in matches.items() if m and m[1] in forward}

    def source_of_loop(self, name: str) -> Source | None:
        """A gradient loop is shown at the line of its forward loop, which sets it."""
        forward = self.forward_loops.get(name)
        return self.source_of_loop(forward) if forward else self.loops[name].sites[0].source

    def line_behind(self, site: OpSite) -> Source | None:
        """The line to show for an op.

        Every op of a gradient loop is built by the line that asks for the gradient. The line of its
        forward op is shown instead, since that is the one that the user can change.
        """
        if not site.loop:
            return site.source
        asking = (
            self.loops[n].sites[0].source for n, to in self.forward_loops.items() if to == site.loop
        )
        if site.source in asking:  # it keeps a value of the forward loop for the gradient
            return self.source_of_loop(site.loop)
        if str(site.source) != str(self.loops[site.loop].sites[0].source):
            return site.source
        named = _GRADIENT_OF.match(site.node.name)
        lines = {forward.source for forward in self._in_loops.get(named[1], ())} if named else set()
        if len(lines) == 1:
            return lines.pop() or site.source
        return self.source_of_loop(site.loop) if site.loop in self.forward_loops else site.source

    @cached_property
    def _in_loops(self) -> dict[str, list[OpSite]]:
        by_name: dict[str, list[OpSite]] = {}
        for site in (site for site in self.sites.values() if site.loop):
            by_name.setdefault(site.node.name, []).append(site)
        return by_name

    @cached_property
    def prints(self) -> list[OpSite]:
        return [site for site in self.sites.values() if is_print(site.node.op)]

    def swept_loops(self, scope: str) -> list[str]:
        """The loops that take the setting."""
        ops = [Member(site.path, site.loop, site.variables) for site in self.sites.values()]
        names = [*self.loops, *(name for op in ops for name in (op.path, *op.variables))]
        scopes.require_matches(names, scope, "no loop, op or variable")
        return [n for n in loops_in_scope(self.loops, ops, scope) if not self.loops[n].compiled]

    def built_loops(self) -> list[BuiltLoop]:
        def asked_at(site: OpSite) -> Source | None:
            return self._origins.asks_for_xla(site.function, site.node.name)

        return [
            BuiltLoop(
                loop.name,
                loop.parent,
                loop.parallel_iterations,
                self.source_of_loop(loop.name),
                loop.compiled,
                asked_at(loop.sites[0]) if loop.compiled else None,
                self.forward_loops.get(loop.name),
            )
            for loop in self.loops.values()
        ]


def _variable_behind(
    text: str, beside: dict[str, Any], path: str, passed: dict[str, str | None]
) -> str | None:
    """The name of the variable that an op's input is, if it is one."""
    node = beside.get(name := node_name(text))
    while node and node.op in PASSES_ON:
        node = beside.get(name := node_name(node.input[0]))
    return f"{path}{name}:0" if node and node.op in _VARIABLES else passed.get(name)


def variables_among(inputs: Sequence[Any], variables: Sequence[Any]) -> Given:
    names = {id(getattr(variable, "handle", None)): variable.name for variable in variables}
    return [names.get(id(tensor)) for tensor in inputs]


def _called_functions(node: Any) -> list[tuple[str, str]]:
    """Each function that the op runs, after the prefix that inlining gives that function's ops."""
    definition = op_definition(node.op)
    if definition and not any("func" in attribute.type for attribute in definition.attr):
        return []
    return [
        (f"branch{n}/" if key == "branches" else _PARTS.get(key, f"{key}/"), name)
        for n, (key, name) in enumerate(callees(node))
    ]
