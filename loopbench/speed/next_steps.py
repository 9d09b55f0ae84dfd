"""What an explanation tells the user to do, measured against the program as written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Survey
from loopbench.protocol.pools import Pools
from loopbench.speed.explanation import COPYING, AsWritten, Diagnosis, RaceCure, Recommendation
from loopbench.speed.settings import OwnSettings
from loopbench.thresholds import MARGIN, WORTHWHILE_FIX
from loopbench.wording import counted, listed, seconds, size, times

_TAKES_THE_SETTING = re.compile(r"\b(while_loop|map_fn|scan|fold[lr])\(|parallel_iterations")
_LEAVE = "Leave parallel_iterations as it is"
_UNSURE = "The times were too noisy or too few to be sure; measure again."
_TUNE = (
    "Next, run `loopbench tune` on the same target: it tries XLA, vectorising and intra-op threads."
)


@dataclass(frozen=True)
class Advice:
    survey: Survey
    diagnosis: Diagnosis
    pools: Pools
    written: AsWritten
    best: Recommendation
    race: RaceCure | None
    scoped: bool  # the setting is meant for only some of the loops

    @property
    def summary(self) -> str:
        now, best = self._now, self.best
        if not self.race:
            return f"{now}. {self._action}"
        if self.race == "also_at_one" or not self._settable:
            return f"{now}, with a race. Fix it: no setting cures it."
        if best.as_written:
            return f"{now}. Keep parallel_iterations at 1: above that, the result varies."
        slower = self._gain * MARGIN <= 1
        cost = f" ({self._rough}{times(1 / self._gain)} slower)" if slower else ""
        return f"{now}, with a race. Fix it, or set parallel_iterations=1{cost}."

    @property
    def _settable(self) -> bool:
        return not reach(self.survey).obstacle

    @property
    def _now(self) -> str:
        written = self.written
        if written.seconds is None:
            return "Not timed"
        how = {"timed": "", "predicted": "a predicted "}.get(written.basis, "about ")
        now = f"Now {how}{seconds(written.seconds)} a call"
        if written.intra_threads == self.pools.intra:
            return now
        return f"{now} with {counted(written.intra_threads, 'intra-op thread')}"

    @property
    def _rough(self) -> str:
        if self.best.seconds is None:
            return "a predicted "
        return "" if self.best.confirmed else "about "

    @property
    def _doubt(self) -> str:
        return "" if self.best.confirmed else " (not confirmed)"

    @property
    def _action(self) -> str:
        found, best, fix = self.diagnosis, self.best, self.diagnosis.fix
        change = f"Change {found.blamed}" if found.blamed else "Change the loop"
        if found.cause == "eager":
            change = "Add @tf.function"
        gain = fix.over_written if fix else None
        if gain and found.cause in COPYING:
            return f"Use a tf.TensorArray at {found.blamed} for a predicted {times(gain)}."
        if fix and gain and fix.is_sure and gain >= WORTHWHILE_FIX * self._gain:
            both = f" and {self._widened}" if fix.parallel_iterations else ""
            return f"{change}{both} for a predicted {times(gain)}."
        if not best.as_written:
            return self._change
        if not self._settable:
            if found.cause == "unclear":
                return "The loop's parallel_iterations could not be changed."
            if self._tunable:
                return "parallel_iterations has no effect here; try `loopbench tune`."
            graphed = f" {change}." if fix and found.cause == "eager" else ""
            return f"parallel_iterations has no effect here.{graphed}"
        doubt = self._doubt  # the advice to leave the setting rests on timing too
        if self._tunable:
            return f"{_LEAVE}{doubt}; try `loopbench tune`."
        if gain:
            return f"{change}, if you can, for up to a predicted {times(gain)}."
        if fix and found.cause == "input_wait":
            return f"{_LEAVE}{doubt}; speed up the input at {found.blamed}."
        if fix:
            return f"{_LEAVE}{doubt}; the GIL holds back {found.blamed}."
        if found.cause == "carried_dependency":
            return f"Leave it as it is{doubt}: each iteration needs the one before."
        if best.seconds is not None and not best.confirmed:
            return "Leave it as it is for now: no gain could be confirmed."
        how = "is predicted to be" if best.seconds is None else "was"
        return f"Leave it as it is: no other setting {how} clearly faster."

    @property
    def _widened(self) -> str:
        return "add inter-op threads" if self._pool_for_fix else "raise parallel_iterations"

    @property
    def _pool_for_fix(self) -> int | None:
        """A fix is priced in a wide pool, which the user must be told how to get."""
        fix = self.diagnosis.fix
        wider = fix and (fix.threads or 0) > self.written.threads
        return fix.threads if fix and wider and not self.race else None

    @property
    def _gain(self) -> float:
        return self.best.over_written or 1.0

    @property
    def _changes_setting(self) -> bool:
        own = self.written.parallel_iterations
        return not self.best.as_written and self.best.parallel_iterations != own

    @property
    def _change(self) -> str:
        best, threads = self.best, counted(self.best.threads, "inter-op thread")
        if self._changes_setting:
            pool = f" with {threads}" if best.threads != self.written.threads else ""
            edit = f"Set parallel_iterations={best.parallel_iterations}{pool}"
        else:
            edit = f"Use {threads}"
        if best.seconds is None:
            return f"{edit} for a predicted {times(self._gain)}."
        gain = f"{times(self._gain)} faster{self._doubt}"
        return f"{edit}: {self._rough}{seconds(best.seconds)}, {gain}."

    @property
    def _tunable(self) -> bool:
        """What `tune` adds acts on TensorFlow's ops, and not on callbacks or on waiting."""
        found = self.diagnosis
        computes = found.cause in ("too_cheap", "xla") or (
            found.deciding and found.deciding.computes
        )
        return bool(computes) and not self.race and found.cause not in COPYING

    def next_steps(self) -> Iterator[str]:
        best = self.best
        if self._pool_for_fix and best.threads < self._pool_for_fix:
            yield f"With the fix, {self._how_to_pool(self._pool_for_fix)}"
        if self._settable:
            yield self._left() if best.as_written else self._recommended()
            if self._changes_setting:
                yield self._how_to_set()
            if best.threads != self.written.threads:
                how = self._how_to_pool(best.threads)
                yield how[0].upper() + how[1:]
        if self._tunable:
            yield _TUNE

    def _left(self) -> str:
        best, own = self.best, listed(sorted(OwnSettings.of(self.survey, self.pools.inter).values))
        lead = "Recommended until it is fixed" if self._fixable else "Recommended"
        said = f"{lead}: leave it as it is, at {_setting(own, best.threads)}."
        if best.seconds is None:
            return f"{said} The program was not timed as written."
        return said if best.confirmed else f"{said} {_UNSURE}"

    @property
    def _fixable(self) -> bool:
        fix = self.diagnosis.fix
        return bool(fix and fix.is_sure)

    def _recommended(self) -> str:
        best = self.best
        lead = "Recommended until it is fixed" if self.race or self._fixable else "Recommended"
        said = f"{lead}: {_setting(best.parallel_iterations, best.threads)}"
        against = _against_written(best.over_written) if best.over_written else None
        if best.seconds is None:
            predicted = f"; predicted: {against}" if against else ""
            return f"{said}, without any timing{predicted}."
        memory = f", {size(best.peak_bytes)} at its peak" if best.peak_bytes else ""
        # Beside a race, 1 is chosen for the result, which no timing has to bear out.
        proof = "" if self.race else " Confirmed by timing it in fresh processes."
        if not best.confirmed:
            proof = f" {_UNSURE}"
        return f"{said}: {seconds(best.seconds)} a call, {against}{memory}.{proof}"

    def _how_to_set(self) -> str:
        setting, survey = self.best.parallel_iterations, self.survey
        heads = survey.families(survey.swept)
        sources = [loop.source for loop in survey.loops if loop.name in heads]
        if all(s and not s.library and _TAKES_THE_SETTING.search(s.text) for s in sources):
            return f"Pass parallel_iterations={setting} at {_places(sources)}."
        block = f"`with loopbench.parallel_iterations({setting}):`"
        if self.scoped:
            block += ", limited to the same scope,"
        if not any(source and source.line for source in sources):
            return f"Put {block} around the code that exports the model, and export it again."
        return f"Put {block} around the code that first calls the loop."

    def _how_to_pool(self, threads: int) -> str:
        if self.survey.mode == "session":
            return (
                f"give the first Session a ConfigProto with inter_op_parallelism_threads={threads}."
            )
        call = f"tf.config.threading.set_inter_op_parallelism_threads({threads})"
        if self.pools.inter_chosen:  # a call after the imports would be overridden by its own
            return (
                "replace the program's own setting of "
                f"{counted(self.pools.inter, 'inter-op thread')} with {call}."
            )
        return f"add {call} after your imports."


def _places(sources: Sequence[object]) -> str:
    return listed(dict.fromkeys(map(str, sources)))


def _setting(parallel_iterations: object, threads: int) -> str:
    return f"parallel_iterations={parallel_iterations} with {counted(threads, 'inter-op thread')}"


def _against_written(gain: float) -> str:
    if 1 / MARGIN < gain < MARGIN:
        return "about as fast as it is now"
    return f"{times(gain)} faster than now" if gain > 1 else f"{times(1 / gain)} slower than now"
