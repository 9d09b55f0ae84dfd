"""What the order of a log's records shows about the loop that printed them.

A log holds no iteration numbers, so a label's k-th record is taken as iteration k. Where the log
speaks against that, the answer is the reason and no figure.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, groupby, islice, pairwise, repeat
from operator import sub
from typing import NamedTuple

from loopbench.graph.in_flight import in_flight
from loopbench.logs import words
from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.record import Record, Shows

_Series = dict[str, list[Record]]
_USUAL_IN_FLIGHT = 32  # the highest of the defaults of TensorFlow and Keras
_BUFFERED_CHARS = 4096  # half of what Python holds back, since a record's length is only estimated


class LogVerdict(NamedTuple):
    shows: Shows
    summary: str
    in_flight: int = 1
    warnings: Sequence[str] = ()


class _Obstacle(NamedTuple):
    """A reason why a record's place among those of its label may not be its iteration."""

    shows: Shows
    summary: str
    warning: str = ""


def interpret(records: list[Record], containers: int, doubts: Doubts, named: bool) -> LogVerdict:
    """With `named`, the user chose the labels, so the answer asks for no others."""
    series: _Series = defaultdict(list)
    iterations, latest = [], None
    for record in records:
        own = series[record[0]]
        if len(own) != latest:  # An iteration that is seen again at once shows nothing new.
            iterations.append(latest := len(own))
        own.append(record)
    inseparable = Doubt.INSEPARABLE in doubts.counts
    obstacles = [*_mixed_sources(containers, inseparable), *_misnumbered(series)]
    warnings = [obstacle.warning for obstacle in obstacles if obstacle.warning]
    if not obstacles and (widest := in_flight(zip(repeat(None), iterations))) > 1:
        return _overlap(records, widest)
    if not named and (summary := _unread_print(series, doubts)):
        return LogVerdict("unclear", summary, warnings=warnings)
    if obstacles:
        return LogVerdict(obstacles[0].shows, obstacles[0].summary, warnings=warnings)
    return _in_turn(series)


def _unread_print(series: _Series, doubts: Doubts) -> str | None:
    """A print that was skipped may be the very one that shows the loop, or that ran ahead."""
    longest = max(map(len, series.values()), default=0)
    # A few stray numbers are more likely the program's results than a print in its loop.
    if doubts.counts[Doubt.UNLABELLED] > max(1, longest // 4) or Doubt.UNEVEN in doubts.counts:
        return words.print_without_message(series)
    for label, times in doubts.guesses.most_common(1):
        is_second_print = len(series) == 1 and (label in series or 2 * times > longest)
        if times > 1 and (longest <= 1 or is_second_print):
            return words.skipped_print(label, [name for name in series if len(series[name]) > 1])
    return None


def _overlap(records: list[Record], widest: int) -> LogVerdict:
    leader, highest = records[0], 0
    counters: defaultdict[str, Iterator[int]] = defaultdict(count)
    for late in records:
        iteration = next(counters[late.label])
        if iteration > highest:
            leader, highest = late, iteration
        elif highest - iteration == widest - 1:
            behind = late.label
            break
    ahead = leader.label
    if _in_blocks(records, ahead, behind):
        summary = words.overlap_if_one_loop(ahead, behind, widest)
        return LogVerdict("overlap_if_one_loop", summary, widest)
    if widest > _USUAL_IN_FLIGHT and _comes_in_bursts(records, ahead):
        return LogVerdict(
            "overlap_if_one_loop", words.overlap_unless_buffered(ahead, behind, widest), widest
        )
    return LogVerdict("overlap", words.overlap(ahead, behind, widest, leader.line), widest)


def _in_blocks(records: list[Record], ahead: str, behind: str) -> bool:
    """Whether the two alternate in equal blocks, as a training and a validation loop would."""
    labels = (record.label for record in records if record.label in (ahead, behind))
    blocks = (sum(1 for _ in block) for _, block in groupby(labels))
    return all(size > 1 and size == next(blocks, 0) for size in blocks)


def _comes_in_bursts(records: list[Record], ahead: str) -> bool:
    """Whether the other prints ever write a whole buffer at once, as Python's `print` does."""
    chars = 0
    for label, values, *_ in records:
        chars = 0 if label == ahead else chars + len(label) + len(str(values)) + 1
        if chars >= _BUFFERED_CHARS:
            return True
    return False


def _in_turn(series: _Series) -> LogVerdict:
    length = max(map(len, series.values()), default=0)
    if length <= 1:
        return LogVerdict("no_loop", words.NO_LOOP)
    if len(series) > 1:
        return LogVerdict("no_overlap", words.took_turns(series, length))
    ((label, own),) = series.items()
    counter = _whole_numbers([own[0], own[-1]]) if _is_counter(own) else ()
    return LogVerdict("no_overlap", words.only_print(label, length, counter))


def _mixed_sources(containers: int, inseparable: bool) -> Iterator[_Obstacle]:
    if containers > 1:
        yield _Obstacle("unclear", *words.mixed_containers(containers))
    if inseparable:
        yield _Obstacle("unclear", words.INSEPARABLE)


def _misnumbered(series: _Series) -> Iterator[_Obstacle]:
    repeated = [label for label, own in series.items() if len(own) > 2]
    others = [label for label in repeated if not _is_counter(series[label])]
    numbers = {label: _whole_numbers(series[label]) for label in others}
    shuffled = dict.fromkeys(label for label in others if _counts(sorted(numbers[label])))
    restarts = (
        _restart(series[label], numbers[label], beside_counter=len(others) < len(repeated))
        for label in others
        if label not in shuffled
    )
    if restart := next(filter(None, restarts), None):
        yield restart
    if len({len(own) for own in series.values()}) > 1:
        yield _unequal(series)
    for label in islice(shuffled, 1):
        yield _out_of_order(series[label], numbers[label])


def _unequal(series: _Series) -> _Obstacle:
    by_length = defaultdict(list)
    for label, own in series.items():
        by_length[len(own)].append(label)
    most, least = max(by_length), min(by_length)
    alike = [by_length[n] for n in sorted(by_length) if n > 1 and len(by_length[n]) > 1]
    longest, shortest = by_length[most][0], by_length[least][0]
    said = words.unequal(longest, most, shortest, least, alike[-1] if alike else ())
    return _Obstacle("unclear", *said)


def _out_of_order(own: list[Record], numbers: list[int]) -> _Obstacle:
    rising = numbers.index(min(numbers)) < numbers.index(max(numbers))
    at = next(n for n in range(1, len(own)) if (numbers[n] < numbers[n - 1]) == rising)
    said = words.out_of_order(own[0].label, numbers[at], numbers[at - 1], own[at].line)
    return _Obstacle("out_of_order", *said)


def _restart(own: list[Record], numbers: list[int], beside_counter: bool) -> _Obstacle | None:
    if at := _counter_falls_back(numbers):
        return _Obstacle("restart", *words.restart(own[0].label, own[at].line, numbers[at - 1]))
    # Data may repeat by chance, and a counter that runs on shows that it did.
    if not beside_counter and (at := _opening_repeats(own) or _shuffle_repeats(numbers)):
        return _Obstacle("restart", *words.restart(own[0].label, own[at].line, None))
    return None


def _counter_falls_back(numbers: list[int]) -> int | None:
    """The first place where numbers that mostly go by one step jump the other way."""
    steps = list(map(sub, islice(numbers, 1, None), numbers))
    if len(steps) < 3:
        return None
    ((usual, times),) = Counter(steps).most_common(1)
    if 2 * times <= len(steps) or (usual, usual) not in pairwise(steps):
        return None
    odd = [at for at, step in enumerate(steps, 1) if step != usual]
    if odd and all(steps[at - 1] * usual < 0 for at in odd):
        return odd[0]
    return None


def _opening_repeats(own: list[Record]) -> int | None:
    first, second = own[0].values, own[1].values
    pairs = enumerate(pairwise(own)) if first != second else ()
    return next((at for at, (a, b) in pairs if at and a[1] == first and b[1] == second), None)


def _shuffle_repeats(numbers: list[int]) -> int | None:
    """The first repeat of a counter that ran through its values several times, in any order."""
    times = Counter(numbers)
    if len(times) < 3 or len(set(times.values())) > 1 or not _counts(sorted(times)):
        return None
    first_at: dict[int, int] = {}
    at = next(at for at, number in enumerate(numbers) if first_at.setdefault(number, at) != at)
    return at if at >= len(times) else None


def _whole_numbers(own: list[Record]) -> list[int]:
    """The first value of each record, or nothing unless they are all whole numbers."""
    numbers = []
    for record in own:
        if not (values := record[1]) or not isinstance(values[0], int):
            return []
        numbers.append(values[0])
    return numbers


def _is_counter(own: list[Record]) -> bool:
    """`_counts` of the first values, in one pass that stops where they do not."""
    if not _counts(start := _whole_numbers(own[:2])):
        return False
    expected, step = start[0], start[1] - start[0]
    for record in own:
        if not (values := record[1]) or values[0] != expected:
            return False
        expected += step
    return True


def _counts(numbers: list[int]) -> bool:
    """Whether the numbers go up or down by one fixed step."""
    steps = set(map(sub, islice(numbers, 1, None), numbers))
    return len(steps) == 1 and steps != {0}
