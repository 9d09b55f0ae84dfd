"""`inspect`."""

from typing import Any

from loopbench.experiment.targets import TargetName
from loopbench.findings.contents import Contents, contents
from loopbench.protocol.jobs import ListJob
from loopbench.workflows.one_program import one_program, one_target


def inspect(
    target: TargetName, *, tensorflow_matching: bool = False, seed: int = 0, **overrides: Any
) -> Contents:
    """The program's loops, ops and trainable variables that lie in `scope`."""
    scope = one_target(target, **overrides).experiment.scope or ""
    with one_program(target, seed, **overrides | {"scope": ""}) as program:
        listing, _ = program.run(ListJob())
    return contents(listing, scope, tensorflow_matching)
