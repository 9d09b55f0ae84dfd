"""The answer of `orders`: the count, what it counts, the claims, the fix, then the orders."""

from collections import Counter
from collections.abc import Iterator

from loopbench.orders import words
from loopbench.orders.allowed import AllowedOrders
from loopbench.report.document import BlankLine, Document, Group, Part, Preformatted, Section, Text
from loopbench.report.documents.caveats import call_notes
from loopbench.wording import clipped, counted, first_few

_MOST_LABELS = 8
_MOST_NAMESAKES = 12
_LONGEST_TEXT = 40


def orders_document(found: AllowedOrders) -> Document:
    setting = _setting(found)
    if found.allowed is None:
        title = f"{found.experiment}: the number of orders{setting} is unknown: {found.unknown}."
    else:
        title = f"{found.experiment}: {counted(found.allowed, 'order')} can happen{setting}."
        if found.left_out:
            of = " of its ops" if found.traced else ""
            title = (
                f"{found.experiment}: {counted(found.allowed, 'order')}{of} can happen{setting}, "
                f"{words.left_out_clause(found.left_out)}."
            )
    parts: list[Part] = [Text(sentence) for sentence in _explanation(found)]
    parts[1:1] = _namesakes(found)
    for cause, fix in words.missing(found.missing):
        parts += [Text(cause, lead="Cause:"), Text(fix, lead="Fix:")]
    parts += (Text(sentence, lead="Left out:") for sentence in words.left_out(found.left_out))
    return Document([Section(parts, title), *_listed(found), *call_notes(found)])


def _namesakes(found: AllowedOrders) -> list[Part]:
    """Says which print is which, where several have one label."""
    stems = Counter(label.partition("#")[0] for label in found.prints)
    shared = {label: p for label, p in found.prints.items() if stems[label.partition("#")[0]] > 1}
    if not shared:
        return []
    width = max(map(len, shared))
    lines = [
        f"{label:{width}}  {shown.source or ''}  first prints "
        + clipped(" ".join(shown.first_text.split()) or "its label alone", _LONGEST_TEXT)
        for label, shown in shared.items()
    ]
    if (more := len(lines) - _MOST_NAMESAKES) > 0:
        lines[_MOST_NAMESAKES:] = [f"and {more:,} more; --json has them all"]
    return [Group([Preformatted(lines)], indented=True)]


def _listed(found: AllowedOrders) -> Iterator[Part]:
    if found.orders:
        title = "All of them:"
        if len(found.orders) != found.allowed:
            title = f"{len(found.orders):,} of them (not a random sample; --sample gives one):"
        yield from (BlankLine(), Text(title), Preformatted(found.orders))
    if found.sample:
        title = f"A random sample of {len(found.sample):,}, with every order equally likely:"
        yield from (BlankLine(), Text(title), Preformatted(found.sample))


def _setting(found: AllowedOrders) -> str:
    if not found.windows:
        return ""
    if len(settings := set(found.windows.values())) == 1:
        return f" at parallel_iterations={settings.pop()}"
    each = ", ".join(f"{p} in {loop}" for loop, p in found.windows.items())
    return f" at parallel_iterations {each}"


def _explanation(found: AllowedOrders) -> Iterator[str]:
    if found.events:
        counts = (f"{label} ({count:,})" for label, count in found.events.items())
        listed = first_few(counts, _MOST_LABELS)
        yield f"{'Ops' if found.traced else 'Prints'} in a call, in {found.mode} mode: {listed}."
    elif found.allowed:
        yield f"No {'op in scope' if found.traced else 'print'} runs, so the one order is empty."
    if found.traced and found.events:
        yield "--scope picks the ops whose order is counted."
    if found.mode == "eager" and found.allowed:
        yield "Eager mode runs one op at a time, in program order, and ignores parallel_iterations."
    yield from (claim.sentence for claim in found.claims)
    if found.prints and found.parallel_iterations and not found.windows:
        yield "The call has no loop, so parallel_iterations changes nothing."
