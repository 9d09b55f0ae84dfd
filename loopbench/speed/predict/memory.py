"""How peak memory grows with the iterations in flight."""

import itertools
import statistics
from collections.abc import Mapping

from loopbench.speed.predict.prediction import Model

_NOTICEABLE_BYTES = 64 << 10


def bytes_per_iteration(peaks: Mapping[str, int], model: Model) -> float | None:
    """The median slope, as the widest windows may never fill. None for loops within loops."""
    if not model.swept or any(
        model.graph.loops[name].parent in model.swept for name in model.swept
    ):
        return None
    trips = max(map(model.trips, model.swept))
    points = [(min(int(window), trips), peak) for window, peak in peaks.items()]
    slopes = [
        (y2 - y1) / (x2 - x1)
        for (x1, y1), (x2, y2) in itertools.combinations(points, 2)
        if x1 != x2
    ]
    slope = statistics.median(slopes) if slopes else 0.0
    return slope if slope >= _NOTICEABLE_BYTES else None
