"""The ops and loops of a program as it was built, with every called function opened up."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import tensorflow as tf

from loopbench import scopes
from loopbench.graph.effects import is_print
from loopbench.graph.scope import loops_in_scope
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.loop_graph import Source
from loopbench.worker import internals
from loopbench.worker.program.node_defs import (
    ENTERS,
    WHILES,
    defined_names,
    function_attributes,
    must_compile,
)
from loopbench.worker.program.sources import jit_source, source_of_op, stack_of

# For each attribute that names a function: what inlining calls that function's ops.
_PARTS = {"body": "body/", "cond": "cond/", "then_branch": "then/", "else_branch": "else/", "f": ""}
_INLINED_PART = re.compile(r"/(body|cond|then|else|branch\d+)/_\d+(?=/)")
_GRADIENT_OF = re.compile(r".*\bgradients(?:_\d+)?/(.+)_grad(?:_\d+)?/")
_OPTIMISER_PART = re.compile(r"(?:ConstantFolding\w*|ArithmeticOptimizer)/(?:[A-Z]\w*?_)?")


@dataclass
class Site:
    """One op, at one place from which it is called."""

    op: tf.Operation
    node: str  # its name in its owner's definition
    path: str
    owner: str  # the library function that holds it; empty for the program's own graph
    loop: str | None
    program_file: str

    @cached_property
    def source(self) -> Source | None:
        return source_of_op(self.op, self.program_file)

    @cached_property
    def own_message(self) -> str:
        """For a print: the fixed text that it starts with."""
        if self.op.type == "Print":
            return self.op.get_attr("message").decode(errors="replace")
        text = self.op.inputs[0].op
        if text.type == "StringFormat":
            start = text.get_attr("template").split(text.get_attr("placeholder"))[0]
        else:
            start = tf.get_static_value(self.op.inputs[0]) if text.type == "Const" else b""
        return bytes(start).decode(errors="replace")

    @property
    def added_message(self) -> str:
        """A label for a print that has none, without which its records could not be told apart."""
        if self.own_message.strip(" \t\r\n:=["):
            return ""
        return f"line{self.source.line}:" if self.source else "print:"


@dataclass
class LoopSite:
    name: str
    parent: str | None
    parallel_iterations: int
    compiled: bool  # inside XLA, which has no window
    sites: list[Site] = field(default_factory=list)  # the ops that carry the setting


class Catalogue:
    def __init__(
        self, graph: tf.Graph, program_file: str, compiled: bool = False, signature: Any = None
    ) -> None:
        """`signature` is given if the graph is a function's."""
        self.sites: dict[str, Site] = {}  # by the name that the op has once functions are inlined
        self.loops: dict[str, LoopSite] = {}
        self._program_file = program_file
        self._walk(graph, "", "", "", None, compiled, signature)

    def _walk(
        self,
        graph: tf.Graph,
        owner: str,
        key: str,
        path: str,
        loop: str | None,
        compiled: bool,
        signature: Any,
    ) -> None:
        defined = defined_names(graph, signature) if signature else {}
        frames: dict[str, str | None] = {}  # in TF1's control flow, the loop of an op's outputs
        for op in graph.get_operations():
            before = [tensor.op for tensor in op.inputs] + op.control_inputs
            inside = next((frames[b.name] for b in before if b.name in frames), loop)
            node = defined.get(op.name, op.name)
            site = self.sites[key + node] = Site(
                op, node, path + op.name, owner, inside, self._program_file
            )
            if op.type in ENTERS:
                frame = op.get_attr("frame_name").decode().removesuffix("/while_context")
                inside = self._add_loop(path + frame, site, compiled)
            elif op.type in ("Exit", "RefExit") and inside:
                inside = self.loops[inside].parent
            frames[op.name] = inside
            if op.type in WHILES:
                # Outside a tf.function, names start afresh in each body and branch.
                unique = key + op.name if site.path in self.loops else site.path
                inside = self._add_loop(unique, site, compiled)
            for part, name in _called_functions(op):
                if (body := internals.function_graph(graph, name)) is not None:
                    body_path = f"{site.path}/" if not part else path
                    in_xla = compiled or must_compile(op.node_def.attr)
                    called = internals.function_signature(graph, name)
                    self._walk(body, name, f"{key}{node}/{part}", body_path, inside, in_xla, called)

    def _add_loop(self, name: str, site: Site, compiled: bool) -> str:
        setting = site.op.get_attr("parallel_iterations")
        self.loops.setdefault(name, LoopSite(name, site.loop, setting, compiled)).sites.append(site)
        return name

    def site_of(self, executed_name: str) -> tuple[Site | None, bool]:
        """The op that an executed node came from, and whether it is that op, not a part of it."""
        name = _INLINED_PART.sub(r"/\1", executed_name.replace(f"{internals.WRAPPER}/", ""))
        name = name.removeprefix("Func/")
        for candidate in (name, _OPTIMISER_PART.sub("", name)):
            if candidate in self.sites:
                return self.sites[candidate], True
        while name and name not in self.sites:
            name = name.rpartition("/")[0]
        return self.sites.get(name), False

    def line_behind(self, site: Site) -> Source | None:
        """An op of a gradient loop is built by the line that asks for the gradient, which says
        nothing of what it does. The line of its forward op is the one that can be changed."""
        named = _GRADIENT_OF.match(site.op.name)
        if named and site.loop and str(site.source) == str(self.loops[site.loop].sites[0].source):
            lines = {one.source for one in self._in_loops.get(named[1], ())}
            if len(lines) == 1:
                return lines.pop() or site.source
        return site.source

    @cached_property
    def _in_loops(self) -> dict[str, list[Site]]:
        by_name: dict[str, list[Site]] = {}
        for site in (site for site in self.sites.values() if site.loop):
            by_name.setdefault(site.op.name, []).append(site)
        return by_name

    @cached_property
    def prints(self) -> list[Site]:
        return [site for site in self.sites.values() if is_print(site.op.type)]

    def swept_loops(self, scope: str) -> list[str]:
        """The loops that take the setting."""
        ops = {site.path: site.loop for site in self.sites.values()}
        scopes.require_matches([*self.loops, *ops], scope, "no loop and no op")
        return [n for n in loops_in_scope(self.loops, ops, scope) if not self.loops[n].compiled]

    def built_loops(self) -> list[BuiltLoop]:
        return [
            BuiltLoop(
                loop.name,
                loop.parent,
                loop.parallel_iterations,
                loop.sites[0].source,
                loop.compiled,
                jit_source(stack_of(loop.sites[0].op)) if loop.compiled else None,
            )
            for loop in self.loops.values()
        ]


def _called_functions(op: tf.Operation) -> list[tuple[str, str]]:
    """Each function that the op runs, after what inlining would call that function's ops."""
    definition = internals.op_definition(op.type)
    if definition is None:  # an old-style function is called by its own name
        return [("", op.type)]
    if not any("func" in attribute.type for attribute in definition.attr):
        return []
    named = enumerate(function_attributes(op.node_def))
    return [
        (f"branch{n}/" if key == "branches" else _PARTS.get(key, f"{key}/"), function.name)
        for n, (key, function) in named
    ]
