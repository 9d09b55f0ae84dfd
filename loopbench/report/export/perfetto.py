"""`trace.json`: the traced calls in Chrome's trace format, a process a setting."""

import json
from collections.abc import Iterator
from typing import Any

from loopbench.findings.results import Findings
from loopbench.findings.timeline import Timeline
from loopbench.report.choosing import place, spread
from loopbench.report.text import printable
from loopbench.wording import clipped

MOST_BYTES = 8_000_000
MOST_SETTINGS = 200
_LONGEST_NAME = 300
_encode = json.JSONEncoder(separators=(",", ":")).encode


def trace_json(findings: Findings) -> bytes:
    numbers = {id(setting): number for number, setting in enumerate(findings.settings)}
    traced = [
        (numbers[id(s)] + 1, f"{result.experiment.name}: {place(block, s)}", s.timeline)
        for result in findings.experiments
        for block in result.blocks
        for s in block.settings
        if s.timeline
    ]
    kept = spread(traced, MOST_SETTINGS)
    notes = ["The run is partial."] if findings.partial else []
    if len(kept) < len(traced):
        notes.append(f"Holds {len(kept)} of {len(traced):,} traced settings.")
    lines: list[str] = []
    left, cut = MOST_BYTES, 0
    # The shortest go first, so that the longest share what they leave.
    for done, (pid, name, timeline) in enumerate(sorted(kept, key=lambda call: len(call[2].ops))):
        events = list(_within(_events(pid, timeline), left // (len(kept) - done)))
        left -= sum(len(event) + 2 for event in events)
        name = _text(name)
        if len(events) < len(timeline.ops):
            cut += 1
            name += f" (the first {len(events):,} of {len(timeline.ops):,} ops)"
        threads = timeline.ops["thread"].head(len(events)).unique().tolist()
        lines += [*map(_encode, _names(pid, name, threads)), *events]
    if cut:
        notes.append(f"{cut} of the calls are cut short, as their names say.")
    if cut or len(kept) < len(traced):
        notes.append("tables/ops.parquet has every op.")
    head = _encode({"displayTimeUnit": "ns", "otherData": {"note": " ".join(notes)}})[:-1]
    return (head + ',"traceEvents":[\n' + ",\n".join(lines) + "\n]}\n").encode()


def _text(text: str) -> str:
    return clipped(printable(text), _LONGEST_NAME)


def _names(pid: int, name: str, threads: list[int]) -> Iterator[dict[str, Any]]:
    about = {"ph": "M", "pid": pid}
    yield about | {"name": "process_name", "args": {"name": name}}
    yield about | {"name": "process_sort_index", "args": {"sort_index": pid}}
    for thread in threads:
        named = {"name": "thread_name", "args": {"name": f"thread {thread}"}}
        yield about | named | {"tid": _thread_id(pid, thread)}


def _thread_id(pid: int, thread: int) -> int:
    """Perfetto takes these for an operating system's ids, which no two processes share."""
    return 100_000 + 2_000 * pid + thread


def _events(pid: int, timeline: Timeline) -> Iterator[str]:
    rows = timeline.exported.itertuples(index=False)
    for op, kind, loop, source, iteration, thread, start_s, duration_s in rows:
        inside = {"iteration": iteration, "loop": _text(loop)} if loop else {}
        yield _encode(
            {
                "ph": "X",
                "name": _text(op),
                "cat": _text(kind),
                "pid": pid,
                "tid": _thread_id(pid, thread),
                "ts": round(start_s * 1e6, 3),
                "dur": round(duration_s * 1e6, 3),
                "args": inside | {"source": _text(source)},
            }
        )


def _within(events: Iterator[str], size: int) -> Iterator[str]:
    for event in events:
        size -= len(event) + 2
        if size < 0:
            return
        yield event
