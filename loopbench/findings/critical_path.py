"""The ops of a traced call that its end had to wait for."""

from collections import defaultdict, deque

from loopbench.findings.timeline import Timeline
from loopbench.speed.predict.prediction import Model


def critical_rows(model: Model, timeline: Timeline, window: int) -> list[int]:
    """From the last op backwards, each time to whatever it waited for that ended last.

    A trace does not name the iteration around an inner loop, so those are matched in order.
    """
    ops = timeline.ops
    ends = (ops["start_s"] + ops["duration_s"]).tolist()
    unmatched: defaultdict[tuple[str, int], deque[int]] = defaultdict(deque)
    for row, key in enumerate(zip(ops["node"], ops["iteration"], strict=True)):
        unmatched[key].append(row)
    needs = model.waits.windowed(model.waits.unlimited, model.at(window))
    rows: dict[int, int] = {}
    finish: list[float] = []
    for number, step in enumerate(model.unrolled.steps):
        key = (step.node.name if step.node else "", step.iteration[-1] if step.iteration else 0)
        if step.live and unmatched.get(key):
            rows[number] = unmatched[key].popleft()
            finish.append(ends[rows[number]])
        else:
            finish.append(max((finish[earlier] for earlier in needs[number]), default=0.0))
    path = [max(range(len(finish)), key=finish.__getitem__)]
    while befores := needs[path[-1]]:
        path.append(max(befores, key=finish.__getitem__))
    return [rows[step] for step in reversed(path) if step in rows]
