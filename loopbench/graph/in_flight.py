"""How many iterations were in flight at once, whether prints, a trace or a saved log show it."""

from collections.abc import Hashable, Iterable


def in_flight(sightings: Iterable[tuple[Hashable, int]]) -> int:
    """The most iterations of one loop that were open at once, and at least 1.

    A sighting is an entry to a loop, and the number of an iteration that was then at work. Most
    are open just before the lowest open one is seen, so it is enough to see how far each lags.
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
