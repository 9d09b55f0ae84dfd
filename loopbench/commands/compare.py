"""`compare`."""

import os
from pathlib import Path

from loopbench.commands.report import RunName, path_of, read
from loopbench.errors import InputError
from loopbench.findings import comparison
from loopbench.findings.compared_side import ComparedSide
from loopbench.findings.comparison import Comparison
from loopbench.protocol.recording import is_recording
from loopbench.targets.validation import tolerance_of


def compare(
    run: RunName,
    other: RunName | None = None,
    *,
    baseline: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Each setting against the baseline, or `other` against `run`: a script as a whole, and each
    setting against its like. Either of the two may be a recording. `out` gets a page."""
    tolerance = tolerance_of(rtol=rtol, atol=atol)
    if other is None:
        if out is not None:
            raise InputError(
                "--out writes a page of two runs. For one run, open its own report.html."
            )
        if is_recording(path_of(run)):
            raise InputError(
                f"{path_of(run)} is a recording, which has no settings to compare. Name a second "
                "recording or run to compare it with."
            )
        return comparison.within(read(run), baseline, tolerance)
    if baseline is not None:
        raise InputError("--baseline is for one run. With two, the first run is the baseline.")
    first, second = (ComparedSide.at(path_of(name)) for name in (run, other))
    found = comparison.across(first, second, tolerance)
    if out is not None:
        # matplotlib is slow to import.
        from loopbench.report.export.comparison_page import write_comparison_page

        found.report = write_comparison_page(found, Path(out))
    return found
