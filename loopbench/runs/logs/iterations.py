"""Iterations in flight, for a log that does not say which iteration a record is from."""

from collections import defaultdict
from collections.abc import Iterator

from loopbench.graph.in_flight import in_flight
from loopbench.runs.logs.record import Record, Value

_MOST_SORTED = 100_000


def in_flight_by_position(records: list[Record]) -> tuple[int, list[str]]:
    """The most iterations open at once, and the reasons to doubt it. A label's k-th record is
    taken as iteration k."""
    by_label: defaultdict[str, list[list[Value]]] = defaultdict(list)

    def sightings() -> Iterator[tuple[None, int]]:
        for label, values, _, _ in records:
            series = by_label[label]
            yield None, len(series)
            series.append(values)

    return in_flight(sightings()), _doubts(by_label)


def _doubts(by_label: dict[str, list[list[Value]]]) -> list[str]:
    doubts = []
    counts = {len(series): label for label, series in by_label.items()}
    if len(counts) > 1:
        most, least = max(counts), min(counts)
        doubts.append(
            f"in_flight assumes that each label prints once an iteration, but {counts[most]!r} "
            f"has {most:,} records and {counts[least]!r} has {least:,}. "
            "Name the labels of one loop with --label."
        )
    if label := next((label for label in by_label if _starts_again(by_label[label])), None):
        doubts.append(
            f"in_flight assumes one call, but {label!r} starts its values again, so the log may "
            "hold several calls or a nested loop. Save one call to a log."
        )
    elif label := next((label for label in by_label if _is_shuffled(by_label[label])), None):
        doubts.append(
            f"in_flight assumes that each label prints in iteration order, but {label!r} looks "
            "like a counter that printed out of order, so more may have been in flight."
        )
    return doubts


def _starts_again(series: list[list[Value]]) -> bool:
    if len(series) < 4 or series[0] == series[1]:
        return False
    try:
        again = series.index(series[0], 2)
    except ValueError:
        return False
    return series[again + 1 : again + 2] == series[1:2]


def _is_shuffled(series: list[list[Value]]) -> bool:
    if not 3 <= len(series) <= _MOST_SORTED:
        return False
    numbers = [values[0] for values in series if values and isinstance(values[0], int)]
    ordered = sorted(numbers)
    if len(numbers) < len(series) or numbers in (ordered, ordered[::-1]):
        return False
    return len({high - low for low, high in zip(ordered, ordered[1:], strict=False)}) == 1
