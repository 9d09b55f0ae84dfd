"""Keeps the program as written, unless a setting clearly beats it or a race calls for 1."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from loopbench.races.verdicts import Check
from loopbench.speed.explanation import Recommendation
from loopbench.speed.predict.prediction import Model
from loopbench.speed.tuning.measurements import BASELINE, EACH_ARM, Measurements, Own, Series
from loopbench.speed.tuning.sweep import predicted_best
from loopbench.stats.speedup import Estimate, speedup_across
from loopbench.thresholds import AS_GOOD, LIKELY_GAIN, MARGIN, MOST_NOISE

Race = Literal["cured by 1", "also at 1"]


def race_of(check: Check | None, differing: bool) -> Race | None:
    """`differing` says that some setting's result differs from a steady one at 1."""
    races = check.races if check else ()
    if any(race.also_at_one for race in races):
        return "also at 1"
    return "cured by 1" if races or differing else None


class Timed(NamedTuple):
    series: Series
    arm: str

    @property
    def seconds(self) -> float:
        return self.series.seconds(self.arm)

    def gain_over(self, other: "Timed") -> Estimate:
        if self.series is other.series:
            return self.series.timings.speedup(self.arm, other.arm)
        before, after = (one.series.timings.seconds(one.arm) for one in (other, self))
        return replace(speedup_across(before, after, 1), least=min(before) / max(after))

    def beats(self, other: "Timed") -> bool:
        """Processes differ by chance, so all of them must agree."""
        gain = self.gain_over(other)
        return gain.is_gain and (gain.least or 0) > MARGIN

    def keeps_up_with(self, best: "Timed") -> bool:
        """Within the margin, give or take one standard error: the best is partly the luckiest."""
        own, other = self.series.log_seconds(self.arm), best.series.log_seconds(best.arm)
        if self.series is best.series:
            gaps = [a - b for a, b in zip(own, other, strict=True)]
            gap, error = statistics.median(gaps), _error(gaps)
        else:
            gap = statistics.median(own) - statistics.median(other)
            error = math.hypot(_error(own), _error(other))
        return gap <= math.log(MARGIN) + min(error, math.log(MOST_NOISE))


def _error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0.0


class Choice(NamedTuple):
    smallest: Timed
    best: Timed


def timed_as_written(among: Sequence[Series], own: Own) -> Timed | None:
    """From the first of these series that has it. A run of an earlier version may have none."""
    arms = ((one, own.among(one.timings.arms)) for one in among if one.threads == own.threads)
    return next((Timed(series, arm) for series, arm in arms if arm), None)


def _settings(among: Sequence[Series]) -> list[Timed]:
    return [Timed(series, str(window)) for series in among for window in series.windows]


def choose(among: Sequence[Series], own: Own, written: Timed | None = None) -> Choice | None:
    """Of the settings that beat the program as written, and are as good as any, the one that takes
    the fewest edits and then the smallest. None if no setting beats it."""
    written = written or timed_as_written(among, own)
    if not (timed := [one for one in _settings(among) if written and one.beats(written)]):
        return None

    def size(one: Timed) -> tuple[int, int, int]:
        window, threads = int(one.arm), one.series.threads
        return (window != own.window) + (threads != own.threads), window, threads

    best = min(timed, key=lambda one: one.seconds)
    return Choice(min((one for one in timed if one.keeps_up_with(best)), key=size), best)


def recommend(measured: Measurements, own: Own, race: Race | None) -> Recommendation | None:
    """None if the program as written was not timed."""
    if not (written := timed_as_written(measured.searched, own)):
        return None
    latest = timed_as_written(measured.fresh, own) or written
    if race == "cured by 1" and own.window != 1:
        serial = Timed(written.series, BASELINE)
        return _measured(measured, own, serial, written) if 1 in written.series.windows else None
    choice = None if race else choose(measured.searched, own)
    if choice and not measured.confirmation:
        return _measured(measured, own, choice.smallest, written, measured.only_confirms)
    if choice and (again := choose(measured.fresh, own, latest)):
        held = again.smallest.keeps_up_with(choice.best)
        return _measured(measured, own, again.smallest, latest, held)
    # A large gain that some process did not show leaves the question open.
    gains = (one.gain_over(written).value for one in _settings(measured.searched))
    closed = bool(race) or max(gains, default=1.0) < LIKELY_GAIN
    return replace(_measured(measured, own, written, written, closed), seconds=latest.seconds)


def _measured(
    measured: Measurements, own: Own, chosen: Timed, written: Timed, confirmed: bool = True
) -> Recommendation:
    serial = Timed(chosen.series if 1 in chosen.series.windows else measured.sweep, BASELINE)
    # The sweep's jobs may have failed.
    gain = chosen.gain_over(serial) if 1 in serial.series.windows else None
    # Times that fit anything cannot bear a choice out, nor rule the other settings out.
    judged = [*measured.sweep.gains.values(), *chosen.series.gains.values()]
    return Recommendation(
        max(own.windows, default=1) if chosen is written else int(chosen.arm),
        chosen.series.threads,
        chosen.seconds,
        gain.value if gain else None,
        confirmed and not any(one.is_vague for one in judged),
        over_written=chosen.gain_over(written).value,
        as_written=chosen is written,
        vague=bool(gain and gain.is_vague),
    )


def recommend_untimed(
    model: Model | None,
    own: Own,
    race: Race | None,
    windows: Sequence[int],
    pools: Sequence[int] | None,
) -> Recommendation:
    """From the prediction alone, among these windows, and these pools if any are given."""

    def gain(window: int, threads: int) -> float | None:
        if not model:
            return None
        return model.seconds({}, own.threads) / model.seconds(model.at(window), threads)

    if race == "cured by 1" and own.windows - {1}:
        return Recommendation(1, own.threads, over_written=gain(1, own.threads))
    if model and model.swept and not race:
        window, threads = predicted_best(model, windows, pools)
        threads = threads if pools else max(threads, own.threads)
        best = model.seconds(model.at(window), threads)
        if own.window and model.seconds({}, threads) <= AS_GOOD * best:
            window = own.window
        if (predicted := gain(window, threads) or 1.0) >= LIKELY_GAIN:
            return Recommendation(window, threads, over_written=predicted)
    widest = max(own.windows, default=1)
    return Recommendation(widest, own.threads, over_written=1.0, as_written=True)


def confirmed_windows(measured: Measurements, window: int) -> dict[str, int]:
    """The settings for single loops, if they were timed and lost nothing against `window`."""
    series = measured.confirmation
    if not series or not {EACH_ARM, str(window)} <= set(series.timings.arms):
        return {}
    each = series.arms[EACH_ARM]
    assert isinstance(each, dict)
    fits = max(each.values()) <= window
    as_good = Timed(series, EACH_ARM).keeps_up_with(Timed(series, str(window)))
    return each if fits and as_good else {}
