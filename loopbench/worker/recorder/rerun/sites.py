"""What a rerun learns of one place that makes calls, besides their times and results."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import Change, Traces
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.reruns import FEW_CALLS
from loopbench.worker.graphdef.hazards import hazards_of
from loopbench.worker.journal.ledger import Site
from loopbench.worker.recorder.rerun.warm_calls import RareCall
from loopbench.worker.recorder.saving import GraphCall, catalogue_call
from loopbench.worker.sources import definition_of

_MOST_GRAPHS = 6
_FEW_VALUES = 3  # of a Python number; a graph for each costs little


@dataclass
class SiteNotes:
    site: Site
    is_watched: bool
    is_focus: bool
    hazards: list[Hazard] = field(default_factory=list)
    loops: list[BuiltLoop] = field(default_factory=list)
    defined_at: Source | None = None
    rare_call: RareCall | None = None  # its last, while it has made only a few
    warm_s: float | None = None
    _graphs: set[Hashable] = field(default_factory=set)
    _arguments: dict[tuple[str, int], set[Hashable]] = field(default_factory=dict)

    def read_graph(self, call: GraphCall, program_file: str) -> None:
        if call.key in self._graphs or len(self._graphs) >= _MOST_GRAPHS:
            return
        self._graphs.add(call.key)
        self.site.compiled = call.compiled
        catalogued = catalogue_call(call, program_file)
        self.hazards += hazards_of(catalogued.catalogue)
        self.loops = self.loops or catalogued.loops
        self.defined_at = self.defined_at or definition_of(call.python_function)

    def compare_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Notes those for which a tf.function would be traced again and again."""
        given = {("", place): value for place, value in enumerate(args)}
        for key, value in (given | {(name, -1): value for name, value in kwargs.items()}).items():
            is_number = type(value) in (int, float)
            arrays = (x for x in tf.nest.flatten(value) if isinstance(x, tf.Tensor | np.ndarray))
            if len(seen := self._arguments.setdefault(key, set())) > _FEW_VALUES:
                continue
            seen.add(value if is_number else tuple(tuple(x.shape) for x in arrays))
            if len(seen) > _FEW_VALUES:
                change = Change(
                    argument=key[0],
                    position=key[1],
                    how="value" if is_number else "shape",
                    type_name=type(value).__name__,
                )
                earlier = self.site.traces.changes if self.site.traces else []
                self.site.traces = Traces(changes=[*earlier, change])

    @property
    def is_rare(self) -> bool:
        """Whether there will still be too few calls to time, after one more."""
        return self.site.count < FEW_CALLS and self.site.kind == "graph"
