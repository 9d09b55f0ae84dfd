"""What a log's text leaves open, gathered while it is parsed."""

from collections import Counter
from enum import Enum, auto


class Doubt(Enum):
    """`words` says what each means."""

    UNLABELLED = auto()
    UNEVEN = auto()
    SEPARATED = auto()
    INSEPARABLE = auto()
    LOOKALIKE = auto()
    UNCLOSED = auto()
    MAYBE_CUT = auto()
    MIXED = auto()
    UNQUOTED = auto()
    FIELDS = auto()
    BARE = auto()
    WRAPPED = auto()
    NOT_TEXT = auto()


class Doubts:
    """Counts the lines that raise each doubt, and keeps the first as an example."""

    def __init__(self) -> None:
        self.counts: Counter[Doubt] = Counter()
        self.guesses: Counter[str] = Counter()  # These would be the labels of skipped lines.
        self.first: dict[Doubt, tuple[int, str]] = {}  # the number and the text of a line
        self._latest: dict[Doubt, int] = {}

    def add(self, doubt: Doubt, number: int, text: str) -> None:
        self.counts[doubt] += self._latest.get(doubt) != number
        self._latest[doubt] = number
        self.first.setdefault(doubt, (number, text))
