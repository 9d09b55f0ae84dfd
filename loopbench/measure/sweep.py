"""What `explain` times: the few settings that the prediction says are worth it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from loopbench.graph.reach import reach
from loopbench.measure.candidates import Candidate, ProcessLevers
from loopbench.protocol.evidence import Survey
from loopbench.protocol.jobs import Arm, Stage
from loopbench.speed.predict.prediction import Model
from loopbench.speed.settings import (
    USUAL_SETTINGS,
    OwnSettings,
    predicted_best,
    raised_alone,
    usual_settings,
    widest_usual,
)
from loopbench.targets.grid import Block
from loopbench.thresholds import LIKELY_GAIN, NOTABLE_SHARE

_LEAST_SWEEP_THREADS = 16  # enough for the usual settings, whatever the prediction says
_MOST_LOOPS_ALONE = 4

# A sweep searches for the best setting, or checks the graph's word that none gains, or has time
# only to confirm the setting that was predicted.
Purpose = Literal["search", "check", "confirm"]


@dataclass(frozen=True)
class Sweep:
    purpose: Purpose
    threads: int
    settings: list[int]
    own: OwnSettings
    widest: int  # at which to look for races
    alone: list[dict[str, int]] = field(default_factory=list)  # each raises a single loop
    other_pools: dict[int, list[int]] = field(default_factory=dict)  # settings, by thread count

    @property
    def stage(self) -> Stage:
        """A choice that the prediction made owes nothing to luck, so needs no second timing."""
        return "confirm" if self.purpose == "confirm" else "search"

    def arms(self) -> dict[int, list[Arm]]:
        """By thread count, with the sweep's own first. The program as written is among them."""
        arms: dict[int, list[Arm]] = {self.threads: [*self.settings, *self.alone]}
        arms |= {threads: [*settings] for threads, settings in self.other_pools.items()}
        beside = arms.setdefault(self.own.threads, [])
        if (written := self.own.arm_among(beside)) not in beside:
            beside.append(written)
        return arms

    def candidates(
        self, block: Block, failing: Collection[int], has_race: bool
    ) -> dict[int, list[Candidate]]:
        """By thread count. None of them has a loop at one of the `failing` settings."""

        def is_sound(arm: Arm) -> bool:
            values = {arm} if isinstance(arm, int) else set(arm.values()) or self.own.values
            return values.isdisjoint(failing)

        arms = self.arms()
        if has_race and 1 not in arms[self.own.threads]:
            arms[self.own.threads].insert(0, 1)  # for what the cure costs in the program's own pool
        found = {
            threads: [
                Candidate.at(ProcessLevers.of(block, threads), arm)
                for arm in filter(is_sound, wanted)
            ]
            for threads, wanted in arms.items()
        }
        if self.purpose == "search":
            found[self.threads].append(found[self.threads][0].control())
        return found


def choose_sweep(
    survey: Survey,
    model: Model | None,
    cores: int,
    own: OwnSettings,
    settings: Sequence[int] | None = None,
    threads: Sequence[int] | None = None,
    settled: bool = False,
) -> Sweep:
    """Given `settings` and `threads` replace the choice; 1 is always measured, as the baseline.

    Where the graph has `settled` that no setting gains, one comparison checks that.
    """
    best_setting, best_threads = predicted_best(model, settings, threads) if model else (16, 16)
    swept = sorted({1, *(settings or (*usual_settings(own), best_setting))})
    if reach(survey).obstacle and not settings:
        return Sweep("check", max(threads or [cores]), [1], own, swept[-1])
    if settled and model and not settings and not threads:
        widens = model.seconds({}, own.threads) >= LIKELY_GAIN * model.seconds({}, best_threads)
        pool = best_threads if widens else own.threads
        return Sweep("check", pool, [1, USUAL_SETTINGS[-1]], own, swept[-1])
    if threads:
        most, others = max(threads), set(threads)
    elif model or survey.swept:
        most = max(_LEAST_SWEEP_THREADS, best_threads, cores)
        others = {own.threads, best_threads} if best_threads > 1 else {own.threads}
    else:
        most, others = cores, set()
    tried = swept if threads else sorted({1, best_setting, *own.values} & set(swept))
    if not threads and best_setting == 1 and model:
        tried = [1]
    elif model and best_threads != most:  # in case the prediction errs on the low side
        tried = sorted({*tried, *[setting for setting in swept if setting > best_setting][:1]})
    alone = _single_loops(survey, model, widest_usual(swept)) if model else []
    other_pools = dict.fromkeys(sorted(others - {most}), tried)
    return Sweep("search", most, swept, own, swept[-1], alone, other_pools)


def fewest_settings(model: Model, sweep: Sweep) -> Sweep:
    """Only 1, the widest usual setting, and the smallest that is predicted to do as well."""
    wide = widest_usual(sweep.settings)
    best, threads = predicted_best(model, [value for value in sweep.settings if value <= wide])
    pool = max(threads, sweep.own.threads)
    return Sweep("confirm", pool, sorted({1, best, wide}), sweep.own, sweep.widest)


def _single_loops(survey: Survey, model: Model, parallel_iterations: int) -> list[dict[str, int]]:
    """Of several loops, each of those that take the most time is also raised by itself."""
    seconds, families = model.costs.seconds, survey.families(model.swept)
    if len(families) < 2:
        return []

    def share(head: str) -> float:
        spans = (steps for name in families[head] for steps in model.waits.steps_in(name))
        return sum(sum(seconds[steps.start : steps.stop]) for steps in spans) / sum(seconds)

    notable = sorted((head for head in families if share(head) >= NOTABLE_SHARE), key=share)
    heaviest = notable[::-1][:_MOST_LOOPS_ALONE]
    return [raised_alone(model, families[head], parallel_iterations) for head in heaviest]
