"""What the printed orders show, beside what the model allows."""

from collections.abc import Callable, Sequence

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, SettingResult
from loopbench.orders.counts import count_text
from loopbench.runs.prints import label_of
from loopbench.wording import counted, listed

_MOST_CLAIMS = 3  # more have their table


def _silent(block: BlockResult) -> str | None:
    graph = block.survey.get("graph")
    if not graph or block.opaque:
        return None
    kept = {label_of(n["message"]) for n in graph["nodes"] if n["message"]}
    built = dict.fromkeys(label_of(one["message"]) for one in block.survey["prints"])
    pruned = [label for label in built if label not in kept]
    return (
        f"{listed(pruned)} never prints: nothing that is fetched needs it, so it is pruned."
        if pruned
        else None
    )


def _orders(block: BlockResult) -> str | None:
    printed = block.printed
    if not printed:
        traced = [s.printing for s in block.settings if s.printing and s.printing.checked]
        if not traced or any(one.forbidden for one in traced):
            return None
        return (
            f"The order of the ops kept to the model, at the {counted(len(traced), 'setting')} "
            "whose trace could be checked."
        )
    if all(len(one.counts) == 1 and one.allowed_json == 1 for _, one in printed):
        return "The prints come in one order at every setting, and no other is possible."
    ends = printed[:1] + printed[1:][-1:]
    seen = "; ".join(f"at {s.parallel_iterations}, {_seen(one)}" for s, one in ends)
    if all(one.checked for _, one in printed):
        verdict = "" if any(one.forbidden for _, one in printed) else " None broke the model."
    else:
        why = next((one.unknown for _, one in printed if not one.checked and one.unknown), None)
        verdict = f" Not all were checked against the model{f': {why}' if why else ''}."
    return f"Orders seen: {seen}.{verdict}"


def _seen(printing: Printing) -> str:
    count = printing.allowed_count
    of = "" if count is None else f" of {count_text(count)} allowed"
    calls = counted(len(printing.calls.output_of), "call")
    return f"{count_text(len(printing.counts))}{of} in {calls}"


def _in_flight(block: BlockResult) -> str | None:
    widest = max(block.settings, key=lambda setting: setting.in_flight or 0)
    if (widest.in_flight or 0) < 2:
        return None
    return (
        f"Up to {widest.in_flight} iterations were in flight at once, first at "
        f"{widest.parallel_iterations}."
    )


KINDS: tuple[Callable[[BlockResult], str | None], ...] = (_silent, _orders, _in_flight)


def claims(block: BlockResult) -> str | None:
    """What the model settles of the counter and another label, at the widest setting."""
    for setting, printing in block.printed[-1:]:
        settled = printing.allowed.claims() if printing.allowed else ()
        if 1 < len(settled) <= _MOST_CLAIMS:
            said = " ".join(claim.sentence for claim in settled)
            return f"At {setting.parallel_iterations}, by the model: {said}"
    return None


def torn(settings: Sequence[SettingResult]) -> list[str]:
    lines = sum(setting.printing.torn_lines for setting in settings if setting.printing)
    if not lines:
        return []
    return [
        f"{counted(lines, 'line')} held more than one record: Print writes a record and its "
        "newline apart."
    ]
