"""`inspect`."""

from typing import Any

from loopbench.findings.contents import Contents, contents
from loopbench.protocol.jobs import ListJob
from loopbench.targets.opening import one_target, open_program
from loopbench.targets.resolving import TargetName


def inspect(
    target: TargetName, *, tensorflow_matching: bool = False, seed: int = 0, **overrides: Any
) -> Contents:
    """The program's loops, ops and trainable variables that lie in `scope`."""
    scope = one_target(target, **overrides).experiment.scope or ""
    overrides["scope"] = ""
    with open_program(target, seed, **overrides) as program:
        listing, _ = program.run(ListJob())
    return program.signed(contents(listing, scope, tensorflow_matching))
