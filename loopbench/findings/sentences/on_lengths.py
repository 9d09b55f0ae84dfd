"""What was traced and what was timed of a call that is too long to take whole."""

from collections.abc import Iterator

from loopbench.graph.lengths import most_iterations
from loopbench.protocol.evidence import Shortened, Survey
from loopbench.wording import seconds


def traced(survey: Survey, drifts: bool) -> Iterator[str]:
    if not (cut := survey.cut) or not (extent := survey.extent):
        return
    longest = max(
        survey.loops, key=lambda one: extent.loops[one.name].mean if one.name in extent.loops else 0
    )
    several = sum(trips.mean > cut.iterations for trips in extent.loops.values()) > 1
    loop = f"The loop at {longest.source}" if longest.source else f"The loop {longest.name}"
    yield (
        f"{loop} runs {most_iterations(extent):,} iterations, so only the first "
        f"{cut.iterations:,} iterations{' of each loop' * several} were traced."
    )
    if drifts:
        yield (
            "Later iterations take a different time from those, so op times were sampled "
            "throughout the call."
        )
    if cut.error:
        yield "The program fails if its loops end that early, so what follows them was not traced."


def timed(shortened: Shortened) -> str:
    return (
        f"A call is too slow to time at every setting, so a copy that stops after "
        f"{shortened.iterations:,} iterations was timed. The speed-ups are that copy's, and its "
        "times are scaled up to the whole call."
    )


def untimed(call_s: float) -> str:
    return (
        f"A call takes about {seconds(call_s)}, too long to time at every setting, and no "
        "shortened copy can stand in for it. So the speed-ups are predictions alone; a larger "
        "--budget times them."
    )
