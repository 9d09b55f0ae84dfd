"""What many answers end with: the reasons for doubt, and which recorded call was used."""

from collections.abc import Iterable, Iterator

from loopbench.answers import Answer
from loopbench.report.document import BlankLine, Fold, Part, Rank, Text


def warning(text: str, wraps: bool = True) -> Text:
    return Text(text, "warning", "Warning:", wraps)


def doubts(warnings: Iterable[Text], rank: Rank = Rank.ANSWER) -> Fold:
    listed = list(warnings)
    return Fold(listed, f"Reasons for doubt ({len(listed)})", titled_in_terminal=False, rank=rank)


def call_notes(answer: Answer) -> Iterator[Part]:
    if answer.recording and answer.recording.notes:
        yield BlankLine()
        yield from (Text(note, "aside") for note in answer.recording.notes)
