"""Finds the ops of a graph that XLA or vectorising is known to get wrong."""

import re
from collections.abc import Container, Iterator
from typing import Any

from loopbench.graph.body import closure
from loopbench.graph.effects import is_seeded, listed_effect
from loopbench.protocol.hazards import Hazard, HazardKind
from loopbench.worker.graphdef.catalogue import Catalogue, OpSite
from loopbench.worker.graphdef.nodes import data_inputs, node_name

_MOST_OF_A_KIND = 8  # ops in one loop whose lines are looked up; an unrolled graph has thousands
_ASKS_FOR_A_CHECK = re.compile(r"assert|check_numerics|debugging", re.I)
_INDEXES = re.compile(r"(Resource)?Gather(V2|Nd)?|.*Scatter(Nd)?(Update|Add|Sub)?|SparseSoftmax.*")
_OF_SHAPES = ("Const", "Shape", "ShapeN", "Size", "Rank")
_FILTERS = ("Where", "DynamicPartition")
_TAKES_ROWS = ("TensorListFromTensor", "TensorArrayScatterV3")
# The inputs of each op that decide the size of its output
_SIZES = {
    **dict.fromkeys(("Fill", "RandomUniform", "RandomStandardNormal", "Where", "Unique"), (0,)),
    **dict.fromkeys(("Reshape", "Tile", "TopKV2", "OneHot", "Pad", "PadV2", "BroadcastTo"), (1,)),
    **dict.fromkeys(("Slice", "LinSpace"), (2,)),
    "Range": (0, 1, 2),
}


def hazards_of(catalogue: Catalogue) -> list[Hazard]:
    found: dict[tuple[HazardKind, str | None], list[OpSite]] = {}
    for site in catalogue.sites.values():
        for kind in _kinds(site, _invariants(site, catalogue)):
            found.setdefault((kind, site.loop), []).append(site)
    hazards = [
        _hazard(kind, site, catalogue)
        for (kind, _), sites in found.items()
        for site in (sites if kind == "guard" else sites[:_MOST_OF_A_KIND])
    ]
    return list(dict.fromkeys(hazards))


def _hazard(kind: HazardKind, site: OpSite, catalogue: Catalogue) -> Hazard:
    source, loop, loops = site.source, site.loop, []
    while loop:
        loops.append(str(catalogue.source_of_loop(loop)))
        loop = catalogue.loops[loop].parent
    if kind == "maybe_empty":  # the rows are taken just before the loop, on its line
        loops.append(str(source))
    is_assertion = site.node.op == "Assert" and source and source.line
    if is_assertion and source and (source.library or not _ASKS_FOR_A_CHECK.search(source.text)):
        kind = "library_guard"
    return Hazard(kind, source, site.node.op, tuple(loops))


def _invariants(site: OpSite, catalogue: Catalogue) -> Container[str]:
    """The arguments that an outermost loop's body hands on unchanged, if the op is in one."""
    loop = catalogue.loops[site.loop] if site.loop else None
    node = loop.sites[0].node if loop and not loop.parent else None
    if not (node and "body" in node.attr and node.attr["body"].func.name == site.owner):
        return ()
    return _Unchanged(site)


class _Unchanged(Container[str]):
    def __init__(self, site: OpSite) -> None:
        self._site = site

    def __contains__(self, name: object) -> bool:
        return any(given == returned == name for given, returned in _carried(self._site))


def _carried(site: OpSite) -> Iterator[tuple[str, str]]:
    """Each argument of a loop's body, with the argument or the op that takes its place."""
    signature = site.function.signature
    for given, output in zip(signature.input_arg, signature.output_arg, strict=False):
        name = node_name(site.function.ret[output.name])
        while (node := site.beside.get(name)) and node.op == "Identity":
            name = node_name(node.input[0])
        yield given.name, name


def _kinds(site: OpSite, fixed: Container[str]) -> Iterator[HazardKind]:
    op, effect = site.node.op, listed_effect(site.node.op)
    if op == "Assert" or op.startswith("CheckNumerics"):
        yield "guard"
    if any(_is_set(site, flag) for flag in ("resize_if_index_out_of_bounds", "dynamic_size")):
        yield "growing_array"
    if _INDEXES.fullmatch(op) or (op in ("StridedSlice", "Slice") and _is_computed(site, 1, ())):
        yield "index"
    if op in _TAKES_ROWS and any(node.op in _FILTERS for node in _upstream(site, site.node.name)):
        yield "maybe_empty"
    if is_seeded(op) or (effect and effect.does == "draw"):
        yield "random_stream" if effect and effect.state == "random stream" else "seeded_random"
    if effect and effect.does == "call":
        yield "callback"
    # An inner function may be passed a shape, which would look like data.
    is_sized = _is_ragged_slice(site, fixed) or any(
        _is_computed(site, n, fixed) for n in _SIZES.get(op, ())
    )
    # A gradient takes its sizes from the ops that it follows, which are judged themselves.
    is_gradient = "gradient" in site.node.name or "_grad_" in (site.owner or "")
    if is_sized and (site.loop or not site.owner) and not is_gradient:
        yield "sized_by_data"
    if not site.loop:
        return
    is_own = effect and (effect.state == "tensor array" or effect.does == "draw")
    if effect and ((effect.changes and not is_own) or effect.does == "print"):
        yield "loop_effect"
    if op == "ConcatV2" and _grows(site):
        yield "growing_tensor"


def _is_set(site: OpSite, flag: str) -> bool:
    return flag in site.node.attr and site.node.attr[flag].b


def _upstream(site: OpSite, name: str) -> list[Any]:
    def before(name: str) -> list[str]:
        return [n for n in map(node_name, data_inputs(site.beside[name])) if n in site.beside]

    return [site.beside[name] for name in closure([name], before)]


def _is_computed(site: OpSite, place: int, fixed: Container[str]) -> bool:
    return _depends_on_data(site, data_inputs(site.node)[place], fixed)


def _depends_on_data(site: OpSite, text: str, fixed: Container[str]) -> bool:
    """As against constants, shapes and `fixed` arguments, which every iteration has alike."""

    def is_given(node: Any) -> bool:
        return node.op in _OF_SHAPES or ("is_constant" in node.attr and node.attr["is_constant"].b)

    def before(name: str) -> list[str]:
        node = site.beside.get(name)
        return [] if not node or is_given(node) else list(map(node_name, data_inputs(node)))

    def varies(name: str) -> bool:
        if not (node := site.beside.get(name)):
            return name not in fixed
        return node.op == "Merge" or not (is_given(node) or data_inputs(node))

    return any(map(varies, closure([node_name(text)], before)))


def _is_ragged_slice(site: OpSite, fixed: Container[str]) -> bool:
    """As x[:n], and not as x[i], which has one size for any i."""
    if site.node.op != "StridedSlice":
        return False
    single = site.node.attr["shrink_axis_mask"].i
    for text in data_inputs(site.node)[1:3]:
        bounds = site.beside.get(node_name(text))
        parts = data_inputs(bounds) if bounds and bounds.op == "Pack" else [text]
        ranged = (part for axis, part in enumerate(parts) if not single >> axis & 1)
        if any(_depends_on_data(site, part, fixed) for part in ranged):
            return True
    return False


def _grows(site: OpSite) -> bool:
    """Whether a loop's body returns the concat in the place of one of its parts."""
    parts = set(map(node_name, data_inputs(site.node)))
    carried = _carried(site) if site.function else ()
    return any(given in parts and returned == site.node.name for given, returned in carried)
