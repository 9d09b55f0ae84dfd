"""The account of a run, as a table and two plots."""

from collections.abc import Iterator

from loopbench.journal.account import Account, AccountPart
from loopbench.report.document import BlankLine, Part, Plot, Rank, Row, Table, Text
from loopbench.speed.whole_run.advice import PARTS, percent
from loopbench.speed.whole_run.words import of_step
from loopbench.wording import counted, seconds

_PLOT_PREFIX = "explain-run"
_LEAST_SHOWN = 0.005  # of a step, or of the run
_TIMED_APART = (
    "These times are of the script's one real run, and a step may hold more than the call above. "
    "So they can differ from that call's time."
)


def account_parts(account: Account | None, leads: bool) -> Iterator[Part]:
    """The account `leads` where it gave the answer. Under a loop's answer it is one line."""
    if not account:
        return
    rank = Rank.CAUSE if leads else Rank.DETAIL
    if not leads:
        yield Text(of_step(account), rank=Rank.ASIDE, noun="remark")
        yield Text(_TIMED_APART, "aside", rank=Rank.BACKGROUND)
    yield BlankLine(rank=rank)
    yield _table(account, rank)
    yield Plot("account", account, _PLOT_PREFIX)
    yield Plot("steps", account, _PLOT_PREFIX)


def _table(account: Account, rank: Rank) -> Table:
    step, parts = account.step, account.parts
    ranked = sorted(parts, key=lambda part: (-part.step_seconds, -part.seconds))
    rows = [row for part in ranked if any((row := _row(account, part))[1:4])]
    once_s = sum(part.once_seconds for part in parts)
    whole = f"all: {counted(step.count, 'step')} in" if step else "all:"
    whole = f"{whole} {seconds(account.seconds)}"
    rows.append((whole, step and seconds(step.seconds), None, seconds(once_s), None))
    header = ("where the time goes", "each step", "share", "once", "most of it at")
    return Table(header, rows, rank=rank, noun="table")


def _row(account: Account, part: AccountPart) -> Row:
    share = part.step_seconds / account.step.seconds if account.step else 0.0
    in_steps = share >= _LEAST_SHOWN
    lines = part.lines if in_steps else sorted(part.lines, key=lambda line: -line.seconds)
    return (
        PARTS[part.kind],
        seconds(part.step_seconds) if in_steps else None,
        percent(share) if in_steps else None,
        seconds(part.once_seconds) if part.once_seconds >= _LEAST_SHOWN * account.seconds else None,
        str(lines[0].source) if lines else None,
    )
