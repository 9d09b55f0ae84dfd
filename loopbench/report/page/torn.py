"""A raw excerpt with a torn line, beside the records that were read from it."""

from collections.abc import Iterator

from loopbench.findings.results import ExperimentResult
from loopbench.logs.prints import Output
from loopbench.report import choosing
from loopbench.report.sections import Beside, Fold, Preformatted, Sentences, Table
from loopbench.wording import clipped

_RECORDS = 8
_LONGEST_VALUES = 200


def torn_section(experiment: ExperimentResult) -> Fold | None:
    found = [
        (choosing.place(block, setting), printing.numbered, *torn)
        for block in experiment.blocks
        for setting, printing in block.printed
        if (torn := printing.most_torn())
    ]
    if not found:
        return None
    place, numbered, output, order = max(found, key=lambda one: one[2].torn_lines)
    first, raw = _excerpt(output)
    pairs = zip(output.records[first : first + _RECORDS], order[first:], strict=False)
    rows = [
        (
            record.label,
            ".".join(map(str, event.iteration)) if numbered else None,
            clipped(record.text, _LONGEST_VALUES),
        )
        for record, event in pairs
    ]
    about = (
        "Print writes its text and its newline separately, so another thread's print can land "
        "between them and tear the line. This is from the call with the most torn lines "
        f"({place})."
    )
    parsed = Table("As parsed", ("label", "iteration", "values"), rows)
    return Fold(
        "Torn lines", [Sentences([about]), Beside([Preformatted("As printed", raw), parsed])]
    )


def _excerpt(output: Output) -> tuple[int, str]:
    """The number of the record that starts the first torn line, and the text from there on."""
    raw, spans = output.raw, list(_spans(output))
    if len(spans) == len(output.records):
        for number, ((start, end), (following, _)) in enumerate(
            zip(spans, spans[1:], strict=False)
        ):
            if "\n" not in raw[end:following]:
                last = spans[number : number + _RECORDS][-1][1]
                return number, raw[raw.rfind("\n", 0, start) + 1 : last]
    return 0, "\n".join(raw.split("\n")[:_RECORDS])


def _spans(output: Output) -> Iterator[tuple[int, int]]:
    """Where each record lies, from its label to its last value, for as long as that is plain."""
    end = 0
    for label, text in output.records:
        start = output.raw.find(label, end)
        values = output.raw.find(text, start + len(label))
        if min(start, values) < 0:
            return
        end = values + len(text)
        yield start, end
