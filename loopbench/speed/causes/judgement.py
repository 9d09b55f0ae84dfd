"""Decides why one loop is as fast as it is: first from its profile, then against the timing."""

from dataclasses import dataclass
from typing import NamedTuple

from loopbench.speed.causes.profile import Profile
from loopbench.speed.explanation import Cause
from loopbench.stats.speedup import Estimate
from loopbench.thresholds import (
    BEYOND_NOISE,
    CHAINED,
    CHEAP_ITERATION_S,
    FAR_BEYOND,
    LEAST_WORK,
    MOSTLY,
    NO_GAIN,
    OVERRULING_GAIN,
    SATURATED,
    SURELY,
)
from loopbench.wording import counted, figure, seconds, times

_QUIETER = "Measure again on a quiet machine."
_COPYING = {
    "growing_tensor": "A loop variable grows in each iteration, and is copied whole each time. "
    "That takes {share} of the call's work, and twice the iterations copy four times as much.",
    "sliced_gradient": "Each iteration takes a part of a larger tensor, and its gradient is made "
    "as large as the whole tensor and added up. That takes {share} of the call's work.",
}


@dataclass(frozen=True)
class TimedEffect:
    """What raising only this loop's parallel_iterations did to the whole call."""

    predicted: float = 1.0
    measured: Estimate | None = None
    cores_at_1: float | None = None
    busy_tracing: bool = False
    busy_timing: bool = False

    @property
    def busy(self) -> bool:
        return self.busy_tracing or self.busy_timing

    @property
    def gained(self) -> bool:
        """Whether the gain is so plain that it outweighs whatever the trace suggests."""
        if not self.measured or self.measured.value < OVERRULING_GAIN:
            return False
        return self.measured.verdict == "faster" or (
            self.measured.value >= BEYOND_NOISE and not self.busy
        )

    @property
    def flat(self) -> bool:
        gain = self.measured
        return bool(gain and gain.value < NO_GAIN and not gain.is_gain and not gain.is_vague)


class Judgement(NamedTuple):
    cause: Cause
    reason: str
    busy_cores: float | None = None  # if the reason is that they are all busy


def judge(profile: Profile, seen: TimedEffect) -> Judgement:
    found = _from_profile(profile)
    if found.cause in ("no_loop", "unclear", *_COPYING):
        return found
    if seen.gained and seen.measured:
        beyond = seen.measured.value > FAR_BEYOND * seen.predicted
        if found.cause in ("carried_dependency", "side_effect") and beyond:
            return Judgement(
                "unclear",
                "The trace at parallel_iterations=1 shows iterations that wait for one another, "
                f"yet a higher setting is faster ({figure(seen.measured)}). Its calls may differ "
                "in what they do; make them alike and measure again.",
            )
        if found.cause in ("too_cheap", "cores_saturated") or beyond:
            return _PARALLEL
        return found
    if found.cause in ("parallel", "cores_saturated", "python_lock"):
        return _where_the_machine_decides(found, profile, seen)
    return found


_PARALLEL = Judgement("parallel", "The iterations overlap.")


def _from_profile(profile: Profile) -> Judgement:
    if profile.trips < 2:
        ran = counted(profile.trips, "iteration")
        return Judgement("no_loop", f"The loop runs {ran}, so there is nothing to overlap.")
    if profile.model.traced_trips(profile.name) < 2:
        return Judgement(
            "unclear", "The part of the call that was traced does not reach this loop."
        )
    if copies := profile.copies:
        return Judgement(copies.cause, _COPYING[copies.cause].format(share=f"{copies.share:.0%}"))
    waiting = sum(profile.input_lines.seconds.values()) / profile.seconds
    if waiting >= max(CHAINED, MOSTLY * profile.chain_share):
        return Judgement(
            "input_wait",
            f"The loop spends {waiting:.0%} of its time waiting for the next element of its input, "
            "which arrives no sooner at any setting.",
        )
    cheap = Judgement(
        "too_cheap",
        f"An iteration takes about {seconds(profile.iteration_s)}, in ops that end before another "
        "thread could take them over. Running the loop costs more than overlapping it can save.",
    )
    if profile.iteration_s < CHEAP_ITERATION_S or profile.work_share < LEAST_WORK:
        return cheap
    if (chained := profile.chain_share) >= CHAINED:
        share = (
            f"{chained:.0%} of the loop's time is in work that must wait for the previous iteration"
        )
        if chained - profile.chain_share_without_side_effects >= min(CHAINED, chained / 2):
            return Judgement("side_effect", f"{share}, because of a stateful op.")
        return Judgement("carried_dependency", f"{share}, and no setting can overlap that part.")
    if profile.costly_share < MOSTLY:
        return cheap
    if profile.holds_lock:
        return Judgement(
            "python_lock",
            f"Python callbacks hold the GIL for {profile.locked_share:.0%} of the loop's time, and "
            "only one thread can hold it at a time.",
        )
    if profile.fills_cores:
        return _saturated(profile.cores_at_1, profile.model.cores)
    return _PARALLEL


def _saturated(used: float, cores: int) -> Judgement:
    return Judgement(
        "cores_saturated",
        f"One iteration already keeps {min(used, cores):.1f} of {counted(cores, 'core')} busy, "
        "so a second has nowhere to run.",
        min(used, cores),
    )


def _where_the_machine_decides(found: Judgement, profile: Profile, seen: TimedEffect) -> Judgement:
    """The graph lets the iterations overlap, and no clear gain was measured."""
    crowded = Judgement(
        "unclear",
        "Nothing in the graph keeps the iterations from overlapping, but they need cores, and "
        f"other processes were using them. {_QUIETER}",
    )
    if found.cause == "python_lock":  # waiting for a core looks to the probe like a held lock
        return crowded if seen.busy_tracing and profile.locked_share < SURELY else found
    if found.cause == "cores_saturated":
        return crowded if seen.busy_tracing else found
    if seen.busy and profile.waiting_share < SURELY:
        return crowded
    cores = profile.model.cores
    if seen.flat and seen.cores_at_1 and seen.cores_at_1 >= SATURATED * cores:
        return _saturated(seen.cores_at_1, cores) if profile.share > MOSTLY else found
    if seen.flat and seen.measured and seen.predicted >= OVERRULING_GAIN:
        suspect = (
            "waits for something that the graph does not show, such as a lock or a service that "
            "takes one request at a time. Call it from two Python threads to see."
            if profile.waiting_share > MOSTLY
            else "is short of something besides cores, such as memory bandwidth. Run two copies "
            "of the program at once to see."
        )
        return Judgement(
            "unclear",
            f"The graph lets the iterations overlap, for a predicted {times(seen.predicted)}, yet "
            f"{times(seen.measured.value)} was measured. "
            + (_QUIETER if seen.busy else f"Perhaps {profile.lines.first} {suspect}"),
        )
    return found
