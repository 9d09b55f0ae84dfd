"""Which thread pools a program has as written."""

from typing import NamedTuple

from loopbench.protocol.evidence import Survey
from loopbench.protocol.recording import ChosenCall


class Pools(NamedTuple):
    inter: int
    intra: int
    inter_chosen: bool  # by the program; otherwise it is TensorFlow's default of one a core


def own_pools(call: ChosenCall | None, survey: Survey, cores: int) -> Pools:
    """A recorded call holds the pools that it ran in, and an imported program's survey those that
    it asked for."""
    inter = (call and call.threads) or survey.own_threads
    intra = (call and call.intra_threads) or survey.own_intra_threads
    return Pools(inter or cores, intra or cores, bool(inter))
