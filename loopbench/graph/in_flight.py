"""How many iterations were in flight at once, whether prints, a trace or a saved log show it."""

from collections.abc import Hashable, Iterable


def in_flight(sightings: Iterable[tuple[Hashable, int]]) -> int:
    """The most iterations of one loop that were open at once, and at least 1.

    Each sighting names an entry to a loop, and an iteration that was running. If iteration k is
    seen after iteration n has been, then all from k to n were open at once.
    """
    highest: dict[Hashable, int] = {}
    lag = 0
    for entry, number in sightings:
        behind = highest.get(entry, -1) - number
        if behind < 0:
            highest[entry] = number
        elif behind > lag:
            lag = behind
    return lag + 1
