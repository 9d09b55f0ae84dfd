"""Which hazards rule an option out, whatever the calls that were watched gave."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Levers
from loopbench.protocol.loop_graph import Source

_FOR_XLA = ("guard", "growing_array", "uncompilable", "callback")
_FOR_A_BATCH = ("guard", "sized_by_data", "maybe_empty", "loop_effect", "callback")
_PICKS = ("Where", "Unique")  # XLA compiles these once, for the most that they can give
_RAISE_UNASKED = ("index", "library_guard")


def _is_within(hazard: Hazard, lines: Iterable[Source]) -> bool:
    return not set(map(str, lines)).isdisjoint(hazard.loops)


def under_xla(levers: Levers, hazards: Iterable[Hazard]) -> list[Hazard]:
    rewrite = levers.rewrite
    return [h for h in hazards if rewrite.jit_compile or _is_within(h, rewrite.compiled)]


def hazard_to(levers: Levers, hazards: Sequence[Hazard]) -> Hazard | None:
    rewrite, compiled = levers.rewrite, under_xla(levers, hazards)
    found = [hazard for hazard in compiled if hazard.kind in _FOR_XLA]
    found += (h for h in hazards if h.kind in _FOR_A_BATCH and _is_within(h, rewrite.vectorized))
    of_the_call = {
        # An error that ends the program is no part of its result, but one that it catches is.
        "caught": any(hazard.kind in _RAISE_UNASKED for hazard in compiled),
        "new_shapes": rewrite.jit_compile or rewrite.compiled,
        "other_traces": rewrite.jit_compile,
    }
    found += (hazard for hazard in hazards if of_the_call.get(hazard.kind))
    if any(hazard.kind == "unseen_calls" for hazard in hazards):
        sized = (h for h in compiled if h.kind == "sized_by_data" and h.name not in _PICKS)
        found += (replace(hazard, kind="new_sizes") for hazard in sized)
    return next(iter(found), None)


def unchecked_at(levers: Levers, hazards: Sequence[Hazard]) -> Source | None:
    dropped = (h.source for h in under_xla(levers, hazards) if h.kind == "library_guard")
    return next(dropped, None)


def drawing_anew(levers: Levers, hazards: Sequence[Hazard]) -> Hazard | None:
    """A random op that gives other numbers under the option, those of a stream first.

    XLA has its own generators, even for a given seed.
    """
    vectorized, compiled = levers.rewrite.vectorized, under_xla(levers, hazards)
    retraces = not {"tf_function", "tensor_argument", "input_signature", "tf_range"}.isdisjoint(
        levers.names
    )
    streams = (
        hazard
        for hazard in hazards
        if hazard.kind == "random_stream"
        and (retraces or hazard in compiled or _is_within(hazard, vectorized))
    )
    in_any_order = (h for h in hazards if h.kind == "python_random")
    seeded = (hazard for hazard in compiled if hazard.kind == "seeded_random")
    return next(streams, None) or next(in_any_order, None) or next(seeded, None)
