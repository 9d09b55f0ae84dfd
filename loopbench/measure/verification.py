"""What the reruns of a script say of each edit so far, and which is the best."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from loopbench.journal.step_times import StepTimes
from loopbench.protocol.evidence import Failed, Message
from loopbench.protocol.files import VERIFIED_FILE
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Change, Levers, Paste, edit_size
from loopbench.protocol.reruns import FEW_CALLS
from loopbench.speed.options.answer import GainOf
from loopbench.speed.options.proposals import Skipped
from loopbench.speed.options.verifying import Compared
from loopbench.stats.speedup import Estimate, speedup
from loopbench.store.directory import Run
from loopbench.thresholds import CLEAR_LOSS, LIKELY_GAIN, MARGIN, PRECISE_IF_CLEAR, WORTH_A_LEVER

MOST_ROUNDS = 4
_FIRST_STEP_NOISE = 0.1  # share of what is paid once, by which two runs of one script differ
_KEPT_GAIN = 0.6  # share of another option's gain, that is enough for one that has no drawback


class Round(Message):
    """One rerun with the edit, and one of the script as written."""

    written: StepTimes
    edited: StepTimes
    is_disturbed: bool = False  # noting the results took so long that it may have changed the times


class ScriptTrial(Message):
    """One option, on the script itself."""

    levers: Levers
    change: Change | None = None
    skipped: Skipped | None = None
    failure: Failed | None = None
    compared: Compared | None = None
    was_cut_short: bool = False
    rounds: list[Round] = []
    hazards: list[Hazard] = []  # of its graphs
    more_bytes: int = 0  # of memory, at the peak


class Verification(Message):
    """What `verified.json` holds."""

    trials: list[ScriptTrial] = []
    failure: Failed | None = None  # of the script as written, so that nothing can be verified
    stopped: bool = False  # the script would have gone on
    by_hand: list[Paste] = []


def read_verification(run: Run) -> Verification | None:
    """None if the run's program is no script."""
    return run.read_if_there(VERIFIED_FILE, Verification.model_validate)


@dataclass(frozen=True, eq=False)
class TimedTrial:
    trial: ScriptTrial
    stopped: bool

    @cached_property
    def rounds(self) -> list[Round]:
        return [r for r in self.trial.rounds if not r.is_disturbed] or self.trial.rounds

    @cached_property
    def written(self) -> StepTimes:
        return _mean([pair.written for pair in self.rounds])

    @cached_property
    def edited(self) -> StepTimes:
        return _mean([pair.edited for pair in self.rounds])

    @cached_property
    def gain_of(self) -> GainOf:
        """An edit that mainly saves tracing is judged by the whole run, if all of that was seen."""
        written, edited = self.written, self.edited
        in_steps_s = written.steps * max(0.0, written.step_s - edited.step_s)
        saves_once = written.once_s - edited.once_s > in_steps_s
        traces_less = not {"tf_range", "input_signature", "tensor_argument"}.isdisjoint(
            self.trial.levers.names
        )
        if traces_less and saves_once and not (self.stopped or self.trial.was_cut_short):
            return "run"
        return "warm_call" if written.steps <= FEW_CALLS else "step"

    def _measure(self, times: StepTimes) -> float:
        return times.whole_s if self.gain_of == "run" else times.step_s

    @property
    def written_s(self) -> float:
        """Of what the gain is of."""
        return self._measure(self.written)

    @cached_property
    def gain(self) -> Estimate:
        ratios = (self._measure(r.written) / self._measure(r.edited) for r in self.rounds)
        return speedup(list(map(math.log, ratios)), 1)

    @property
    def whole_gain(self) -> float:
        return self.written.whole_s / self.edited.whole_s

    @property
    def slows_steps(self) -> bool:
        return self.edited.step_s > MARGIN * self.written.step_s

    @property
    def pays_off_after(self) -> int | None:
        """So many steps. None if a step gains nothing."""
        written, edited, levers = self.written, self.edited, self.trial.levers
        if self.gain_of == "run":
            return 1 if self.whole_gain > 1 else None
        if edited.step_s >= written.step_s:
            return None
        extra_s = edited.once_s - written.once_s
        only_threads = set(levers.names) <= {"parallel_iterations", "threads", "intra_threads"}
        if only_threads or extra_s <= _FIRST_STEP_NOISE * written.once_s:
            return 1
        return math.ceil(extra_s / (written.step_s - edited.step_s))

    @property
    def pays_off_too_late(self) -> bool:
        return not self.stopped and (self.pays_off_after or 0) > self.written.steps

    def is_within_reach(self, gain: float, levers: Levers) -> bool:
        """Whether an option that is expected to gain so much may beat this one."""
        is_smaller = len(levers.names) < len(self.trial.levers.names)
        needed = _KEPT_GAIN if self.pays_off_too_late and is_smaller else WORTH_A_LEVER
        return gain >= needed * self.gain.value

    @property
    def is_confirmed(self) -> bool:
        """A rerun costs far more than a replayed call, so a large gain needs no narrow interval."""
        gain = self.gain
        least, rounds = gain.least or 0.0, gain.processes
        is_large = gain.value >= LIKELY_GAIN and least > MARGIN
        return rounds > 1 and (gain.verdict == "faster" or is_large)

    @property
    def is_lost(self) -> bool:
        is_last = len(self.trial.rounds) >= MOST_ROUNDS
        is_slow = self.gain.value < MARGIN or self.trial.was_cut_short
        return is_slow or (is_last and not self.is_confirmed)

    @property
    def is_precise(self) -> bool:
        """Whether its rounds agree so well that another would not move the figure."""
        gain = self.gain
        return gain.processes > 2 or gain.value <= (gain.least or 0) * math.sqrt(PRECISE_IF_CLEAR)

    @property
    def cost(self) -> int:
        return edit_size(self.trial.levers, self.trial.change)

    def beats(self, other: "TimedTrial") -> bool:
        needed = WORTH_A_LEVER if self.cost > other.cost else MARGIN
        if min(self.gain.processes, other.gain.processes) < 2 and self.cost > other.cost:
            needed = LIKELY_GAIN if other.gain.value >= LIKELY_GAIN else needed
        if "run" in (self.gain_of, other.gain_of):
            if self.slows_steps != other.slows_steps:
                needed = 1 / _KEPT_GAIN if self.slows_steps else _KEPT_GAIN
            return self.whole_gain >= needed * other.whole_gain
        # A further edit must not give away what the script, as it stands, gains from the first.
        is_whole = not self.stopped and self.gain_of == "step" and bool(other.trial.levers.edits)
        if is_whole and self.whole_gain < CLEAR_LOSS * other.whole_gain:
            return False
        ends_later = other.whole_gain > WORTH_A_LEVER * self.whole_gain
        if self.cost > other.cost and self.pays_off_too_late and ends_later:
            needed = 1 / _KEPT_GAIN
        return self.gain.value >= needed * other.gain.value


def _mean(times: list[StepTimes]) -> StepTimes:
    return StepTimes(
        steps=times[0].steps,
        step_s=statistics.geometric_mean(t.step_s for t in times),
        whole_s=statistics.geometric_mean(t.whole_s for t in times),
    )


class ScriptContest:
    def __init__(self, verification: Verification) -> None:
        self.timed = [
            TimedTrial(trial, verification.stopped)
            for trial in verification.trials
            if trial.rounds and not trial.failure
        ]

    def gaining(self, any_random: bool) -> Iterable[TimedTrial]:
        for timed in (timed for timed in self.timed if not timed.is_lost):
            result = timed.trial.compared
            if result and (result.is_same or (any_random and result.result == "random_streams")):
                yield timed

    def leader(self, any_random: bool) -> TimedTrial | None:
        """The likely best, of those that gain so far."""
        return _best(self.gaining(any_random))

    def winner(self, any_random: bool) -> TimedTrial | None:
        return _best(timed for timed in self.gaining(any_random) if timed.is_confirmed)


def _best(some: Iterable[TimedTrial]) -> TimedTrial | None:
    """The smallest edit, unless a larger one clearly beats it."""
    best = None
    for timed in sorted(some, key=lambda timed: timed.cost):
        best = timed if not best or timed.beats(best) else best
    return best
