"""What people say of a loop's counter, settled from the model."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from loopbench.orders.events import Order
from loopbench.orders.identify import chained


@dataclass(frozen=True)
class Claim:
    name: Literal["never_overlaps", "can_finish_first", "cannot_overtake"]
    counter: str
    other: str | None
    holds: bool
    sentence: str
    from_setting: int | None = None  # can_finish_first: the least setting; None if there is none
    lag: int | None = None  # cannot_overtake: other@k needs counter@(k - lag); None if not at all


def lane(events: Order, label: str) -> list[int]:
    return [number for number, event in enumerate(events) if event.label == label]


def can_finish_first(needs: Sequence[int], counter: list[int], other: list[int]) -> bool:
    mask = sum(1 << number for number in other)
    return not any(needs[number] & mask for number in counter)


def least_setting(
    events: Order, counter: str, other: str, needs_at: Callable[[int], Sequence[int]]
) -> int | None:
    """The least at which the counter can finish before the other lane starts."""
    ours, theirs = lane(events, counter), lane(events, other)
    last, first = events[ours[-1]].iteration[0], events[theirs[0]].iteration[0]

    def holds(setting: int) -> bool:
        return can_finish_first(needs_at(setting), ours, theirs)

    # A narrower window shuts it out, and a wider one holds nothing back.
    settings = range(max(1, last - first + 1), last + 2)
    if holds(settings[0]):
        return settings[0]
    return settings[bisect.bisect(settings, False, key=holds)] if holds(settings[-1]) else None


def claims_of(
    events: Order,
    needs: Sequence[int],
    counter: str,
    others: dict[str, int | None],
) -> Iterator[Claim]:
    """`others` gives each other lane of the loop its `least_setting`."""
    ours = lane(events, counter)
    holds = chained(needs, ours)
    sentence = (
        f"The counter never overlaps itself: {counter}@k always follows {counter}@(k-1)."
        if holds
        else f"The counter can print out of turn: {counter}@k does not wait for {counter}@(k-1)."
    )
    yield Claim("never_overlaps", counter, None, holds, sentence)
    for other, setting in others.items():
        theirs = lane(events, other)
        yield _finishing(counter, other, can_finish_first(needs, ours, theirs), setting)
        if [events[number].iteration for number in ours] == [(k,) for k in range(len(ours))]:
            yield _overtaking(counter, other, _lag(events, needs, ours, theirs))


def _finishing(counter: str, other: str, holds: bool, setting: int | None) -> Claim:
    subject = f"The counter {'can' if holds else 'cannot'} finish before {other} starts"
    if setting is None:
        sentence = f"{subject}." if holds else f"{subject}, at any setting."
    elif holds:
        sentence = f"{subject}, from parallel_iterations={setting} on."
    else:
        sentence = f"{subject} at this setting; it can from parallel_iterations={setting} on."
    return Claim("can_finish_first", counter, other, holds, sentence, from_setting=setting)


def _lag(events: Order, needs: Sequence[int], ours: list[int], theirs: list[int]) -> int | None:
    mask, lag = sum(1 << number for number in ours), 0
    for number in theirs:
        if free := mask & ~needs[number]:
            first_free = events[(free & -free).bit_length() - 1]
            lag = max(lag, events[number].iteration[0] - first_free.iteration[0] + 1)
    return lag if lag <= 1 or any(needs[number] & mask for number in theirs) else None


def _overtaking(counter: str, other: str, lag: int | None) -> Claim:
    if lag == 0:
        sentence = f"{other} cannot overtake the counter: {other}@k needs {counter}@k."
    elif lag == 1:
        sentence = (
            f"{other} cannot overtake the counter by more than one iteration: {other}@k needs only "
            f"{counter}@(k-1), so it can come before {counter}@k."
        )
    elif lag:
        sentence = f"{other} can overtake the counter: {other}@k needs only {counter}@(k-{lag})."
    else:
        sentence = f"{other} can overtake the counter: it never waits for {counter}."
    return Claim("cannot_overtake", counter, other, lag in (0, 1), sentence, lag=lag)
