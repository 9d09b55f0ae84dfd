"""`compare`."""

from loopbench.commands.report import RunName, read
from loopbench.errors import InputError
from loopbench.findings import comparison
from loopbench.findings.comparison import Comparison


def compare(
    run: RunName, other: RunName | None = None, *, baseline: int | None = None
) -> Comparison:
    """Each setting against the baseline, or each of `other`'s against its like in `run`."""
    if other is None:
        return comparison.within(read(run), baseline)
    if baseline is not None:
        raise InputError("--baseline is for one run. With two, the first run is the baseline.")
    return comparison.across(read(run), read(other))
