"""The answer of `orders`: the count, what it counts, the claims, then the orders."""

from collections.abc import Iterator

from loopbench.orders.allowed import AllowedOrders
from loopbench.report.document import BlankLine, Document, Part, Preformatted, Section, Text
from loopbench.report.documents.caveats import call_notes
from loopbench.wording import counted, first_few

_MOST_LABELS = 8


def orders_document(found: AllowedOrders) -> Document:
    setting = _setting(found)
    if found.allowed is None:
        title = f"{found.experiment}: the number of orders{setting} is unknown: {found.unknown}."
    else:
        title = f"{found.experiment}: {counted(found.allowed, 'order')} can happen{setting}."
    count = Section([Text(sentence) for sentence in _explanation(found)], title)
    return Document([count, *_listed(found), *call_notes(found)])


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
    if found.allowed and found.allowed > 1 and not found.traced:
        yield (
            "To get one order, make each print wait for the one before it, and the next iteration "
            "for the last, with tf.control_dependencies. parallel_iterations=1 keeps iterations "
            "apart, but not the prints within one."
        )
