"""What `orders` has to say of one program at one setting."""

from dataclasses import asdict, dataclass
from typing import Any

from loopbench.orders.claims import Claim
from loopbench.orders.counts import count_json


@dataclass(frozen=True)
class AllowedOrders:
    experiment: str
    mode: str
    params: dict[str, Any]
    parallel_iterations: int | None  # None if none was given and the loops do not share one
    windows: dict[str, int]  # of each loop that ran
    allowed: int | None
    unknown: str | None  # why `allowed` is None
    traced: bool  # the events are ops, not prints
    events: dict[str, int]  # how many of each label a call has
    claims: list[Claim]
    orders: list[str]  # as many as were asked for, or all if there are fewer
    sample: list[str]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"allowed": count_json(self.allowed)}
