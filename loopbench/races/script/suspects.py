"""What could make a script's runs differ, each with its cure, and which to try first."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from loopbench.graph.effects import op_has
from loopbench.journal.step_times import Rerecord
from loopbench.pipelines.result import Cause
from loopbench.protocol import cures
from loopbench.protocol.cures import Cure, SerialLoops, Switch
from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.free_runs import Draw
from loopbench.protocol.journal import Journal
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import RecordedCall
from loopbench.races.answer import Check
from loopbench.races.script.answer import UNFORCEABLE, Finding, FindingKind, finding_at
from loopbench.races.script.parting import FirstDifference
from loopbench.races.verdicts import leaves_a_race_open, may_hide_a_race

_DETERMINISM = Switch("op_determinism")
_ONE_THREAD = Switch("one_intra_thread")
_OF_SCHEDULE = (
    "race",
    "loop",
    "first_ready",
    "dataset",
    "read_ahead",
    "pipeline",
    "threads",
    "buffers",
)


@dataclass(frozen=True)
class Suspect:
    finding: Finding
    after: int  # so many calls, it first acts
    cures: tuple[Cure, ...] = ()  # the narrowest first
    is_shown: bool = False  # it was seen to change an outcome, outside the two runs
    called_at: Source | None = None  # the line that calls its graph
    is_open: bool = False  # a race that the program allows, and that nothing has shown or cleared

    @property
    def is_schedule(self) -> bool:
        return self.finding.kind in _OF_SCHEDULE


def of_runs(runs: Sequence[Rerecord]) -> Iterator[Suspect]:
    """Takes runs of the script as written."""
    notes = runs[0].reran.free
    for draw in notes.draws:
        finding = Finding("generator", draw.source, generator=draw.generator)
        yield Suspect(finding, draw.after, _seed_for(draw))
    digests = {seeding.digest for run in runs[1:] for seeding in run.reran.free.seedings}
    moved = {s.source.line: s for s in notes.seedings if s.digest not in digests}
    for seeding in moved.values():
        cure = () if seeding.is_repeated else (cures.OwnSeed(seeding.source, was_none=False),)
        yield Suspect(Finding("seed", seeding.source), seeding.after, cure)
    for source in notes.read_ahead:
        yield Suspect(Finding("read_ahead", source), 0, (_DETERMINISM,), is_open=True)
    for op in notes.eager_ops:
        yield Suspect(Finding("threads", op.source, op=op.op), op.after, _of_threads(op.op))


def _of_threads(op: str) -> tuple[Cure, ...]:
    return (_DETERMINISM, _ONE_THREAD) if op_has(op, "determinable") else (_ONE_THREAD,)


def _seed_for(draw: Draw) -> tuple[Cure, ...]:
    if not draw.generator.endswith("_own"):
        library = (draw.source and draw.source.library or "keras").partition("/")[0]
        first = cures.GlobalSeed(draw.generator, draw.source if draw.in_graph else None, library)
        # That line would undo a seed that comes before it.
        return (cures.OwnSeed(draw.unseeded_at), first) if draw.unseeded_at else (first,)
    if not draw.source or draw.is_repeated:
        return ()
    if draw.generator == "tensorflow_own":
        return cures.OwnSeed(draw.source), cures.GlobalSeed(draw.generator)
    return (cures.OwnSeed(draw.source),)


def of_sets(places: Iterable[cures.SortedSet]) -> Iterator[Suspect]:
    return (Suspect(Finding("set", place.source), 0, (place,)) for place in places)


def of_graph(check: Check, call: RecordedCall, journal: Journal | None) -> Iterator[Suspect]:
    after = _first_call(call, journal)

    for race in check.races:
        finding = Finding("race", race.places[0] if race.places else call.source, state=race.state)
        loops = () if race.also_at_one else _serial(call, race.loops)
        yield Suspect(finding, after, loops, True, call.source)
    for op in (op for op in check.unvouched if op.gap in UNFORCEABLE):
        finding = replace(finding_at(op), source=op.source or call.source)
        is_shown = bool(check.unforced and check.unforced.op == op)
        is_open = op.may_race and not is_shown
        yield Suspect(finding, after, _cures_at(finding, call), is_shown, call.source, is_open)
    # Other calls of the graph may race where the recorded one does not.
    if check.races or may_hide_a_race(check):
        named = {place for race in check.races for place in race.places}
        source = min(check.contested, key=named.__contains__, default=None)
        yield from of_loops(call, journal, source, leaves_a_race_open(check))


def of_loops(
    call: RecordedCall, journal: Journal | None, source: Source | None = None, is_open: bool = True
) -> Iterator[Suspect]:
    """For a call that has no proof."""
    after = _first_call(call, journal)
    if serial := _serial(call, [loop.name for loop in call.loops]):
        finding = Finding("loop", source or call.loops[0].source)
        yield Suspect(finding, after, serial, called_at=call.source, is_open=is_open)
    elif source and is_open:
        yield Suspect(Finding("race", source), after, called_at=call.source, is_open=True)


def _cures_at(finding: Finding, call: RecordedCall) -> tuple[Cure, ...]:
    by_kind: dict[FindingKind, tuple[Cure, ...]] = {
        "threads": _of_threads(finding.op or ""),
        "race": _serial(call, [loop.name for loop in call.loops]),
        "dataset": (_DETERMINISM,),
    }
    if (source := finding.source) and not source.library:
        is_chain = "+" in source.text and "add_n" not in source.text  # the optimiser made the AddN
        by_kind["buffers"] = (Switch("sums_as_written") if is_chain else cures.StackedSum(source),)
        by_kind["xla"] = (cures.SeededStream(source),)
    return by_kind.get(finding.kind, ())


def _serial(call: RecordedCall, names: Sequence[str]) -> tuple[Cure, ...]:
    """A gradient's loop has the setting of the loop that it follows."""
    forward = {loop.gradient_of or loop.name for loop in call.loops if loop.name in names}
    loops = tuple(loop for loop in call.loops if loop.name in forward)
    loops = tuple(loop for loop in loops if loop.parallel_iterations > 1 and not loop.compiled)
    return (SerialLoops(loops, tuple(call.loops), call.mode, call.source),) if loops else ()


def _first_call(call: RecordedCall, journal: Journal | None) -> int:
    if not journal:
        return 0
    places = {
        place
        for place, activity in enumerate(journal.activities)
        if str(journal.source_of(activity.stack)) == str(call.source)
    }
    return next((made.number for made in journal.calls if made.activity in places), 0)


def of_pipeline(causes: Iterable[Cause]) -> Iterator[Suspect]:
    for cause in (cause for cause in causes if cause.race):
        found: tuple[Cure, ...] = (_DETERMINISM,)
        if cause.loops:
            loops = (BuiltLoop(str(source), None, 0, source) for source in cause.loops)
            found = (SerialLoops(tuple(loops)), *found)
        elif cause.name.startswith("parallel_") and cause.source:
            found = (cures.KeptOrder(cause.source), *found)
        finding = Finding("pipeline", cause.source, of_pipeline=cause)
        yield Suspect(finding, 0, found, cause.seen, is_open=not cause.seen)


def left_open(suspects: Iterable[Suspect], applied: Sequence[Cure]) -> tuple[Finding, ...]:
    """The races that these cures leave possible. Runs that agree do not rule them out."""
    serial = {loop for cure in applied if isinstance(cure, SerialLoops) for loop in cure.loops}

    def is_applied(cure: Cure) -> bool:
        return serial.issuperset(cure.loops) if isinstance(cure, SerialLoops) else cure in applied

    left = (s for s in suspects if s.is_open and not any(map(is_applied, s.cures)))
    return tuple(dict.fromkeys(suspect.finding for suspect in left))


def ranked(suspects: Iterable[Suspect], first: FirstDifference) -> list[Suspect]:
    """Those that act in time to cause this difference, the likeliest first."""
    in_time = [suspect for suspect in suspects if suspect.after <= math.ceil(first.moment)]
    if first.is_rounded_inside:  # by an op that is not known for it, as on a GPU
        in_time.append(Suspect(Finding("threads", first.source), 0, (_DETERMINISM, _ONE_THREAD)))

    def rank(numbered: tuple[int, Suspect]) -> tuple[object, ...]:
        (number, suspect), finding = numbered, numbered[1].finding
        is_here = suspect.called_at is not None and str(suspect.called_at) == str(first.source)
        fits = {
            "xla": is_here,
            "generator": first.what == "weight" and finding.generator == "keras",
            "threads": first.rounding_only and bool(finding.op),
            "buffers": first.rounding_only,
        }
        kinds = ["xla"] * is_here + ["generator", "seed", "set", "pipeline", "read_ahead"]
        kind = kinds.index(finding.kind) if finding.kind in kinds else len(kinds)
        is_late = suspect.after > first.moment
        is_guess = finding.kind == "loop"
        if op_has(finding.op or "", "rounds") and not first.rounding_only:
            kind += 1
        return (
            is_late,
            not fits.get(finding.kind),
            kind,
            not is_here,
            is_guess,
            -suspect.after,
            -number,
        )

    return [suspect for _, suspect in sorted(enumerate(in_time), key=rank)]
