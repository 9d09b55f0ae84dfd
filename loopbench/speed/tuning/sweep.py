"""Chooses, from the prediction, the few settings that are worth measuring."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Survey
from loopbench.protocol.jobs import CONTROL, Arm
from loopbench.speed.predict.prediction import Model
from loopbench.speed.tuning.measurements import Own, alone_arm
from loopbench.thresholds import AS_GOOD, LIKELY_GAIN, NOTABLE_SHARE

USUAL_WINDOWS = (1, 2, 4, 16)
_WINDOWS = (1, 2, 4, 8, 16, 32, 64)
_THREADS = (*_WINDOWS, 128)
_LEAST_SWEEP_THREADS = 16  # enough for the usual windows, whatever the prediction says
_MOST_LOOPS_ALONE = 4


@dataclass(frozen=True)
class Sweep:
    threads: int
    windows: list[int]
    arms: dict[str, Arm]  # the windows, the control, single loops, and the program as written
    trials: dict[int, dict[str, Arm]]  # for other thread counts, the arms to time there
    own: Own
    widest: int  # at which to look for races
    settled: bool = False  # the graph shows that no setting gains

    @property
    def searches(self) -> bool:
        """Otherwise it only confirms what was predicted, and needs no second copy of 1."""
        return CONTROL in self.arms

    def with_written(self) -> "Sweep":
        """Also times the program as written, by an arm or a process that is there if one is."""
        own = self.own
        if own.threads == self.threads:
            return replace(self, arms=own.added_to(self.arms))
        arms = own.added_to(self.trials.get(own.threads, {}))
        return replace(self, trials=self.trials | {own.threads: arms})


def choose_sweep(
    survey: Survey,
    model: Model | None,
    cores: int,
    windows: Sequence[int] | None = None,
    threads: Sequence[int] | None = None,
    own_threads: int | None = None,
    settled: bool = False,
) -> Sweep:
    """Given `windows` and `threads` replace the choice; 1 is always measured, as the baseline.

    Where the graph has `settled` that no setting gains, one comparison confirms that.
    """
    own = Own(own_windows(survey), own_threads or cores)
    best_window, best_threads = predicted_best(model, windows, threads) if model else (16, 16)
    swept = sorted({1, *(windows or (*usual_windows(survey), best_window))})
    if reach(survey).obstacle and not windows:
        return Sweep(max(threads or [cores]), [1], {}, {}, own, swept[-1])
    if settled and model and not windows and not threads:
        pair = [1, USUAL_WINDOWS[-1]]
        widens = model.seconds({}, own.threads) >= LIKELY_GAIN * model.seconds({}, best_threads)
        pool = best_threads if widens else own.threads
        return Sweep(pool, pair, arms_at(pair), {}, own, swept[-1], True).with_written()
    if threads:
        most, others = max(threads), set(threads)
    elif model or survey.swept:
        most = max(_LEAST_SWEEP_THREADS, best_threads, cores)
        others = {own.threads, best_threads} if best_threads > 1 else {own.threads}
    else:
        most, others = cores, set()
    tried = swept if threads else sorted({1, best_window, *own.windows} & set(swept))
    if not threads and best_window == 1 and model:
        tried = [1]
    elif model and best_threads != most:  # in case the prediction errs on the low side
        tried = sorted({*tried, *[window for window in swept if window > best_window][:1]})
    alone = _alone(survey, model, widest_usual(swept)) if model else {}
    trials = {pool: arms_at(tried) for pool in sorted(others - {most})}
    arms = {**arms_at(swept), CONTROL: 1, **alone}
    return Sweep(most, swept, arms, trials, own, swept[-1]).with_written()


def arms_at(windows: Iterable[int]) -> dict[str, Arm]:
    return {str(window): window for window in windows}


def fewest_settings(model: Model, sweep: Sweep) -> Sweep:
    """Only 1, the widest usual setting, and the smallest that is predicted to do as well."""
    wide = widest_usual(sweep.windows)
    window, threads = predicted_best(model, [p for p in sweep.windows if p <= wide])
    windows = sorted({1, window, wide})
    pool = max(threads, sweep.own.threads)
    return Sweep(pool, windows, arms_at(windows), {}, sweep.own, sweep.widest).with_written()


def own_windows(survey: Survey) -> set[int]:
    return {loop.parallel_iterations for loop in survey.loops if loop.name in survey.swept}


def usual_windows(survey: Survey) -> list[int]:
    """The settings that are predicted, whether or not they are measured."""
    return sorted({*USUAL_WINDOWS, *sorted(own_windows(survey))[-2:]})


def widest_usual(windows: Sequence[int]) -> int:
    return USUAL_WINDOWS[-1] if USUAL_WINDOWS[-1] in windows else max(windows)


def predicted_best(
    model: Model, windows: Sequence[int] | None = None, threads: Sequence[int] | None = None
) -> tuple[int, int]:
    """The smallest window, and then thread count, that is as good as any."""
    trips = {n for n in map(model.trips, model.swept) if 1 < n < _WINDOWS[-1]}
    widths = sorted({1, *windows} if windows else {*_WINDOWS, *trips})
    counts = sorted(threads or {*_THREADS, *trips, model.cores})
    best = model.seconds(model.at(widths[-1]), counts[-1])
    window = _first(widths, lambda p: model.seconds(model.at(p), counts[-1]), best)
    return window, _first(counts, lambda t: model.seconds(model.at(window), t), best)


def narrowest_windows(model: Model, window: int, threads: int) -> dict[str, int]:
    """Each loop's smallest setting that is predicted to lose nothing against `window` for all."""
    windows = model.at(window)
    best = model.seconds(windows, threads)

    def seconds_with(loop: str, width: int) -> float:
        return model.seconds(windows | {loop: width}, threads)

    for loop in model.swept if len(model.swept) > 1 else ():
        widths = sorted(p for p in {*_WINDOWS, max(1, model.trips(loop)), window} if p <= window)
        windows[loop] = _first(widths, functools.partial(seconds_with, loop), best)
    return windows


def _first(candidates: Iterable[int], seconds: Callable[[int], float], best: float) -> int:
    for candidate in candidates:
        if seconds(candidate) <= AS_GOOD * best:
            break
    return candidate


def _alone(survey: Survey, model: Model, window: int) -> dict[str, dict[str, int]]:
    seconds = model.costs.seconds
    families = survey.families(model.swept)
    shares = {
        head: sum(
            sum(seconds[steps.start : steps.stop])
            for name in names
            for steps in model.waits.steps_in(name)
        )
        / sum(seconds)
        for head, names in families.items()
        if len(families) > 1
    }
    notable = sorted((n for n in shares if shares[n] >= NOTABLE_SHARE), key=lambda n: -shares[n])
    return {
        alone_arm(head): model.at(1) | dict.fromkeys(families[head], window)
        for head in notable[:_MOST_LOOPS_ALONE]
    }
