"""Gives each sample that arrived its place in the source, also where samples are equal."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence


def source_positions(
    arrived: list[Hashable], offered: list[Hashable], slots: list[int]
) -> tuple[tuple[int, ...], int]:
    """Each arrival's source position, and the furthest that any sample moved.

    Equal samples cannot be told apart, so they take the positions that move them least.
    A duplicate takes no slot, and a dropped batch has none, so neither counts as movement.
    """
    home_of = {sample: position for position, sample in enumerate(offered)}
    if len(home_of) == len(offered) and len(set(arrived)) == len(arrived) <= len(slots):
        positions = [home_of[sample] for sample in arrived]
        return tuple(positions), _furthest(slots, positions)
    homes: dict[Hashable, list[int]] = defaultdict(list)
    for position, sample in enumerate(offered):
        homes[sample].append(position)
    landed: dict[Hashable, list[int]] = defaultdict(list)
    placed = 0
    past = slots[-1] + 1 if slots else 0
    for sample in arrived:
        if len(landed[sample]) < len(homes[sample]):
            landed[sample].append(
                slots[placed] if placed < len(slots) else past + placed - len(slots)
            )
            placed += 1
    chosen = {sample: _nearest(places, homes[sample]) for sample, places in landed.items()}
    seen: Counter[Hashable] = Counter()
    positions = []
    for sample in arrived:
        positions.append(chosen[sample][seen[sample] % len(chosen[sample])])
        seen[sample] += 1
    moves = sorted(pair for s in landed for pair in zip(landed[s], chosen[s], strict=True))
    return tuple(positions), _furthest([place for place, _ in moves], [home for _, home in moves])


def late_samples(arrivals: Sequence[int], due: Sequence[int], batches: Sequence[int]) -> int:
    """How many samples came in a later batch than their own, or had yet to come when it was over.

    `due` has the source positions in the order in which they should arrive.
    """
    batch_at = [number for number, size in enumerate(batches) for _ in range(size)]
    came_in = dict(zip(arrivals, batch_at, strict=True))
    places = zip(due, batch_at, strict=False)
    return sum(came_in.get(position, len(batches)) > own for position, own in places)


def _furthest(places: list[int], homes: list[int]) -> int:
    if homes == sorted(homes):
        return 0  # gaps left by losses are not disorder
    return max(abs(place - home) for place, home in zip(places, homes, strict=False))


def _nearest(places: list[int], homes: list[int]) -> list[int]:
    """A different home for each place, both ascending, with the longest move at its shortest."""
    if len(places) == len(homes):
        return homes

    def within(reach: int) -> list[int]:
        chosen, index = [], 0
        for place in places:
            index = bisect_left(homes, place - reach, index)
            if index == len(homes) or homes[index] > place + reach:
                return []
            chosen.append(homes[index])
            index += 1
        return chosen

    reaches = range(max(places[-1], homes[-1]) + 1)
    return within(bisect_left(reaches, True, key=lambda reach: bool(within(reach))))
