"""Decides which lines such as `load 3` are prints, when no label is named.

`tf.print("load", i)` puts only a space after its message, so one such line is as likely a remark:
`exit code 0`. A print in a loop shows itself over the whole log. It repeats, its values change, and
it comes as often as the loop's other prints.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from operator import itemgetter

from loopbench.logs.noise import after_known_bars, is_noise
from loopbench.logs.record import Record
from loopbench.logs.values import NUMBER, QUOTED

Messages = tuple[str, ...]  # those of one print: `step 3 loss 0.5` has two

_MOST_PRINTS = 50  # Each one slows the reading of every line.
_JOINING_WORDS = {"of", "out of", "in", "to", "from", "at", "on", "after", "and"}  # `part 1 of 3`
_WORD = r"(?!(?:nan|inf)(?!\S))[^\W\d][\w./-]{0,40}+"
_MESSAGE = rf"(?>{_WORD}(?: {_WORD}){{0,5}})"
_SCALAR = rf" ++(?:{NUMBER}|{QUOTED})(?!\S)"
_VALUES = rf"(?>(?:{_SCALAR}| ++\[[^\]\n]*+\]++)+)"
# The lookahead turns down `label:[` and `label: ` in one step.
_LINE = re.compile(rf"\n(?=[^\n :=\[]*+ )({_MESSAGE})((?={_SCALAR}){_VALUES})([^\n]*+)")
_FIELD = re.compile(rf" ({_MESSAGE})( ?[:=])?({_VALUES})")
_AFTER_RECORD = re.compile(rf"\](?=[^\n :=\[\]]++ )(?={_MESSAGE}{_SCALAR})")


def candidates(text: str) -> list[Messages]:
    """What repeats with changing values in the form of such a print, commonest first.

    Each line of `text` has a newline before it.
    """
    if "\r" in text:
        parts = re.split("[\r\n]", text)
        text = "\n".join(after_known_bars(part) or part for part in parts)
    text = _AFTER_RECORD.sub("\n", text)  # A Print may have left its line open.

    lines_of: defaultdict[Messages, list[Sequence[str]]] = defaultdict(list)
    for message, values, rest in _LINE.findall(text):
        if not rest:
            lines_of[message,].append((values,))
        elif (fields := _fields(rest.rstrip())) is not None:
            lines_of[message, *fields].append((values, *fields.values()))
    commonest = sorted(lines_of, key=lambda messages: -len(lines_of[messages]))
    likely = (messages for messages in commonest if _may_be_print(messages, lines_of[messages]))
    return list(islice(likely, _MOST_PRINTS))


def in_the_loop(prints: list[Messages], records: list[Record]) -> list[Messages]:
    """Those of `prints` that fit the others, given the records that were read with all of them."""
    counts = Counter(map(itemgetter(0), records))
    times = {messages: counts[messages[0]] for messages in prints}
    # Two sentences are too few to rule out chance.
    prints = [each for each in prints if times[each] > (2 if _is_prose(each[0]) else 1)]
    bare = set(chain(*times))
    if certain := {label for label, count in counts.items() if count > 1 and label not in bare}:
        lengths = {counts[label] for label in certain}
        prints = [each for each in prints if times[each] in lengths]
        return _among(certain, prints, records) if prints and len(certain) > 1 else prints
    with_length = Counter(times[each] for each in prints)
    if alike := [each for each in prints if with_length[times[each]] > 1]:
        return alike
    prints = [each for each in prints if not _is_prose(each[0])]
    # A log that was cut off leaves the prints of one loop with counts that differ a little.
    longest = max((times[each] for each in prints), default=0)
    return [each for each in prints if 2 * times[each] > longest]


def _fields(rest: str) -> dict[str, str] | None:
    """The values of each further bare message on a line; None if other text follows."""
    fields, end = {}, 0
    while field := _FIELD.match(rest, end):
        if not field[2]:
            fields[field[1]] = field[3]
        end = field.end()
    return fields if end == len(rest) else None


def _may_be_print(messages: Messages, lines: list[Sequence[str]]) -> bool:
    first = lines[0]
    return (
        any(line != first for line in lines)
        and _JOINING_WORDS.isdisjoint(messages[1:])
        and not is_noise(messages[0] + first[0])
        and not _numbers_its_label(lines)
    )


def _numbers_its_label(lines: list[Sequence[str]]) -> bool:
    """`layer 1 [0.5]` and `layer 2 [0.3]` are two prints, if the numbers come round again."""
    numbers = [line[0].partition("[")[0] for line in lines if "[" in line[0]]
    return len(set(numbers)) < len(numbers)


def _is_prose(message: str) -> bool:
    """Whether it reads like `Saved checkpoint 3` or `trying again in 5`."""
    words = message.split()
    return len(words) > 2 or (len(words) == 2 and words[0].istitle())


def _among(certain: set[str], prints: list[Messages], records: list[Record]) -> list[Messages]:
    """Drops what came wholly before or after the loop, as a program's list of results does."""
    places = [place for place, record in enumerate(records) if record.label in certain]
    inside = {record.label for record in records[places[0] : places[-1]]}
    return [messages for messages in prints if messages[0] in inside]
