"""Drains a pipeline and changed copies of it, and gathers what `pipelines.causes` judges."""

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from loopbench.pipelines.result import Symptom
from loopbench.pipelines.suspects import (
    expected_of,
    in_trial,
    is_racing,
    made_sequential,
    suspects,
    symptoms_of,
)
from loopbench.protocol.evidence import Drained
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.jobs import DrainJob
from loopbench.protocol.pipeline import (
    DrainNote,
    Frozen,
    NextPass,
    PipelineReading,
    Prediction,
    Reference,
    Trial,
    Unreferenced,
)
from loopbench.protocol.splits import Split
from loopbench.worker.pipelines.overlaps import overlaps
from loopbench.worker.pipelines.reference import FAILURES, NoReference, patience_s, take_reference
from loopbench.worker.pipelines.samples import SampleNumbering
from loopbench.worker.pipelines.streams import DatasetFeed, Feed, PipelineChange, Stream

_HELD_BYTES = 256 << 20
_BRIEF_SHARE = 1 / 60  # of the timeout; the whole job may take some thirty drains
_USUAL_BATCHES, _LEAST_BATCHES = 8, 2  # of a brief drain; the first if it is not far over time
_USABLE_SHARE = 0.7  # of the timeout, after which no further copy is drained
_SPLITS_SHARE = 0.25  # of the timeout, for the passes over the parts of splits
_DELAYABLE_S = 0.5  # for one drain; the loops of a slower one are too long to be held up
_WAITING_S = 2.0  # for a race that the graph allows to show itself
_MOST_FURTHER = 60
_DRAINS_A_TRIAL = 3


def drain(
    fresh: Callable[[], Feed],
    job: DrainJob,
    timeout_s: float,
    splits: Sequence[tuple[Callable[[], DatasetFeed], Split]] = (),
    prediction: Prediction | None = None,
    reseeded: Callable[[], Feed] | None = None,
    unseeded: Sequence[Generator] = (),
) -> Drained:
    """Each drain is of a fresh build. An error in the pipeline, or in one of its threads, is
    raised as itself. `splits` has each after its origin. `reseeded` and `unseeded` are as a
    PipelineProgram has them."""
    began = time.monotonic()
    until = began + _SPLITS_SHARE * timeout_s
    shared = [found for origin, split in splits for found in overlaps(split, origin(), until)]
    drainer = _Drainer(fresh, job, timeout_s - (time.monotonic() - began))
    if reseeded:
        drainer.try_other_seed(reseeded)
    drainer.note_missing_seed(unseeded)
    evidence = drainer.evidence()
    next_pass = drainer.next_pass()
    if prediction and next_pass not in (None, "same"):
        prediction = replace(prediction, cured=drainer.next_pass(unshuffled=True) == "same")
    return evidence.model_copy(
        update={"overlaps": shared, "next_pass": next_pass, "prediction": prediction}
    )


class _Drainer:
    def __init__(self, fresh: Callable[[], Feed], job: DrainJob, timeout_s: float) -> None:
        self._end = time.monotonic() + _USABLE_SHARE * timeout_s
        self._fresh, self._most_batches, self._slowest_s = fresh, job.max_batches, 0.0
        source = fresh()
        self._traits = traits = source.traits()
        self._numbering, self._delays = SampleNumbering(traits), False
        self._has_passes = isinstance(source, DatasetFeed) and traits.stages is not None
        # Samples need no recognising where nothing can move them.
        moves = traits.stages and not (traits.keeps_order or traits.chooses_at_random)
        self._freezes = bool(moves) and source.can_freeze()
        most_s = _BRIEF_SHARE * timeout_s if job.brief else math.inf
        self._drains = [first := self._read(None, source, most_s)]
        del source  # it may hold a copy of all the data
        if not first.ended:
            self._most_batches = len(first.batches)
        self._brief = job.brief
        while len(self._drains) < job.drains and (not job.brief or self._has_time(2)):
            self._drains.append(self._read(None))

    def try_other_seed(self, reseeded: Callable[[], Feed]) -> None:
        """The drains may agree only because loopbench seeds Python and NumPy alike for each."""
        may_race = self._traits.least_held_back is not None
        if may_race or not (self._seems_to_repeat() and self._has_time(1)):
            return
        with contextlib.suppress(*FAILURES):
            if not self._drains[0].agrees_with(self._read(None, reseeded())):
                self._numbering.notes.append(DrainNote("given_seed", (len(self._drains),)))

    def note_missing_seed(self, unseeded: Sequence[Generator]) -> None:
        """Every drain of a recording has the same draws, which another run would not."""
        # Keras draws the seeds of all its layers, which matter only if the pipeline uses one.
        matters = any(generator != "keras" or self._traits.random for generator in unseeded)
        if matters and self._seems_to_repeat():
            self._numbering.notes.append(DrainNote("missing_seed", (len(self._drains),)))

    def _seems_to_repeat(self) -> bool:
        first, *later = self._drains
        return bool(later) and all(map(first.agrees_with, later)) and not self._traits.hazards

    def evidence(self) -> Drained:
        references, unknown = [], None
        try:
            references = self._references()
        except NoReference as refusal:
            unknown = refusal.reason
        if not references and not unknown:
            unknown = Unreferenced("irregular")
        found = Drained(
            traits=self._traits,
            drains=self._drains,
            references=references,
            unknown=unknown,
            frozen=self._frozen() if self._freezes and len(references) == 1 else None,
            notes=[],
        )
        if len(references) == 1:
            found = self._with_rare_races(found)
        if references:
            self._try_suspects(found)
        return found.model_copy(update={"notes": list(dict.fromkeys(self._numbering.notes))})

    def next_pass(self, unshuffled: bool = False) -> NextPass | None:
        """Compares two passes over one copy, whose random ops are frozen and cannot race."""
        traits = self._traits
        if not (self._has_passes and (traits.shuffles or traits.python) and self._has_time(2)):
            return None
        steadied = frozenset(
            n
            for n, stage in enumerate(traits.stages or ())
            if is_racing(stage) or (unshuffled and stage.reshuffles)
        )
        assert isinstance(source := self._fresh(), DatasetFeed)
        try:
            frozen = not traits.chooses_at_random and source.can_freeze()
            copy = source.built(PipelineChange(steadied, frozen))
            first, second = self._read(None, copy), self._read(None, copy)
        except FAILURES:
            return None
        if first.agrees_with(second):
            return "same"
        # A generator may be used up, and a pass that was stopped has filled no cache.
        reshuffles = any(stage.reshuffles for stage in traits.stages or ())
        if not second.batches or not (first.ended or reshuffles):
            return None
        held, again = (Counter(zip(*read.columns, strict=True)) for read in (first, second))
        return "reordered" if held == again else "different"

    def _reference(
        self, source: Feed, drains: list[PipelineReading], search: bool, frozen: bool = False
    ) -> Reference:
        # A random value is not to be found further on, however long the search.
        search = search and (frozen or not (self._freezes or self._traits.keeps_order))
        if self._brief and not self._has_time(1):
            raise NoReference(Unreferenced("no_time"))
        until = self._end if self._brief else math.inf
        return take_reference(source, self._traits, self._numbering, drains, search, frozen, until)

    def _references(self) -> list[Reference]:
        """A reference counts only once a second reading has confirmed it."""
        source, drains = self._fresh(), self._drains
        reference = self._reference(source, drains, True)
        if any(reading.agrees_with(reference.readings[0]) for reading in drains):
            return [reference]
        if reference.agrees_with(self._reference(self._fresh(), drains, False)):
            return [reference]
        if not reference.agrees_with(self._reference(source, drains, False)):
            return []
        # Each build makes its own data, so a drain can be compared only with its own build.
        references = []
        for n in range(len(drains)):
            source = self._fresh()
            drains[n] = self._read(None, source)
            references.append(self._reference(source, drains[n : n + 1], True))
        self._fresh = lambda: source
        self._numbering.notes.append(DrainNote("new_data"))
        return references

    def _frozen(self) -> Frozen | None:
        if not self._has_time(len(self._drains) + 4):
            return None
        with contextlib.suppress(NoReference, *FAILURES):
            drains = [self._read(self._change(frozenset(), True)) for _ in self._drains]
            return Frozen(drains, self._reference(self._fresh(), drains, True, frozen=True))
        return None

    def _with_rare_races(self, found: Drained) -> Drained:
        """Drains on while a race that the graph allows has not shown, and keeps what shows one."""
        expected = {
            symptom for stage in self._traits.stages or () for symptom in expected_of(stage)
        }
        awaited = {
            symptom for symptom, shown in symptoms_of(found).items() if shown is False
        } & expected
        has_loop = any(stage.kind == "loop" for stage in self._traits.stages or ())
        self._delays = has_loop and self._slowest_s < _DELAYABLE_S
        as_written = self._change(frozenset(), False) if self._delays else None
        end = time.monotonic() + _WAITING_S
        while awaited and found.further < _MOST_FURTHER:
            if time.monotonic() > end or not self._has_time(2 + 4 * _DRAINS_A_TRIAL):
                break
            frozen = found.frozen and Frozen(
                [*found.frozen.drains, self._read(self._change(frozenset(), True))],
                found.frozen.reference,
            )
            drains = [*found.drains, self._read(as_written)]
            longer = found.model_copy(update={"drains": drains, "frozen": frozen})
            if (
                new := {symptom for symptom, shown in symptoms_of(longer).items() if shown}
                & awaited
            ):
                found, awaited = longer, awaited - new
                if self._delays:
                    self._numbering.notes.append(DrainNote("delayed"))
            else:
                found = found.model_copy(update={"further": found.further + 1})
        return found

    def _try_suspects(self, found: Drained) -> None:
        """Drains a copy with each suspect made sequential, and one with it left alone."""
        seen = symptoms_of(found)
        wanted: dict[int, list[Symptom]] = {}
        for symptom in filter(seen.get, get_args(Symptom)):
            for n in suspects(found, symptom):
                wanted.setdefault(n, []).append(symptom)
        for n, symptoms in wanted.items():
            if not (cure := self._trial(found, Trial(n, alone=False), [])):
                continue
            left = in_trial(found, cure)
            if any(
                left[symptom] is not False or len(suspects(found, symptom)) > 1
                for symptom in symptoms
            ):
                racing = is_racing((self._traits.stages or [])[n])
                self._trial(found, Trial(n, alone=True), symptoms if racing else [])

    def _trial(self, found: Drained, trial: Trial, awaited: list[Symptom]) -> Trial | None:
        """Adds the trial to the evidence, unless time is short or its copy fails."""
        chosen = made_sequential(self._traits, trial)
        end = time.monotonic() + _WAITING_S
        try:
            for count in itertools.count(1):
                if not self._has_time(2):
                    break
                trial.drains[_DRAINS_A_TRIAL - 1 :] = [self._read(self._change(chosen, False))]
                if found.frozen:
                    trial.frozen[_DRAINS_A_TRIAL - 1 :] = [self._read(self._change(chosen, True))]
                if count >= _DRAINS_A_TRIAL and (
                    not awaited
                    or count > _MOST_FURTHER
                    or time.monotonic() > end
                    or in_trial(found, trial)[awaited[0]]
                ):
                    break
        except FAILURES:
            return None
        if len(trial.drains) < 2:
            self._numbering.notes.append(DrainNote("stages_untried"))
            return None
        found.trials.append(trial)
        return trial

    def _change(self, sequential: frozenset[int], frozen: bool) -> PipelineChange:
        patience = patience_s(self._drains)
        return PipelineChange(sequential, frozen, patience_s=patience, delayed=self._delays)

    def _has_time(self, drains: int) -> bool:
        return time.monotonic() + drains * self._slowest_s < self._end

    def _read(
        self, change: PipelineChange | None, source: Feed | None = None, most_s: float = math.inf
    ) -> PipelineReading:
        began = time.monotonic()
        with (source or self._fresh()).open(change) as stream:
            reading = _read(stream, self._numbering, self._most_batches, most_s)
        self._slowest_s = max(self._slowest_s, time.monotonic() - began)
        return reading


def _read(
    stream: Stream, numbering: SampleNumbering, most_batches: int, most_s: float
) -> PipelineReading:
    """Holds batches and digests them afterwards: a slow reader would change order and rate."""
    reading = PipelineReading(ended=True)
    held, held_bytes = [], 0
    start = time.perf_counter()
    for count, batch in enumerate(stream):
        # It reads one more than it keeps, to tell an end from a stop.
        enough = _LEAST_BATCHES if reading.seconds > 3 * most_s else _USUAL_BATCHES
        if count == most_batches or (count >= enough and reading.seconds > most_s):
            reading.ended = False
            break
        reading.seconds = time.perf_counter() - start
        held.append(batch)
        for part in batch:
            held_bytes += sum(map(len, part.flat)) if part.dtype == object else part.nbytes
        if held_bytes > _HELD_BYTES:
            numbering.notes.append(DrainNote("digests_timed"))
            while held:
                numbering.add(reading, held.pop(0))
    for batch in held:
        numbering.add(reading, batch)
    return reading
