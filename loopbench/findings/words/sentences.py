"""An experiment's findings in plain sentences, computed from its data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from loopbench.findings.overview import ignores_setting, most_telling_speed, most_varied_first
from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.findings.speed_doubts import SpeedDoubt, speed_doubt
from loopbench.findings.words.labels import by_place
from loopbench.graph.effects import is_print
from loopbench.graph.reach import Reach, hiding, reach
from loopbench.logs.prints import label_of
from loopbench.pipelines.words import pipeline_headlines, pipeline_sentences
from loopbench.speed.headline import Headline, SettingEffect, headline
from loopbench.speed.words import speed_sentence
from loopbench.wording import (
    TOO_NOISY,
    at_lines,
    count_text,
    counted,
    first_few,
    listed,
    spoken,
    verdict,
    with_interval,
)

_MOST_HEADLINES = 3
_MOST_OF_A_KIND = 6  # a large grid has its table
_MOST_CLAIMS = 3  # more have their table
_MOST_LABELS = 3
_LONGEST_RESULT = 60  # characters; a longer one has its table
_DOUBTS = {
    SpeedDoubt.UNFAITHFUL_COPY: "the copy of the graph that was timed behaves unlike the program",
    SpeedDoubt.WITHIN_NOISE: "two timings of the baseline differed as much",
    SpeedDoubt.BUSY_MACHINE: "other processes kept cores busy during the timing",
    SpeedDoubt.SHORTENED: "only the first iterations were timed",
}
_Say = Callable[[BlockResult], str | None]


class _Finding(NamedTuple):
    text: str
    settings: Sequence[SettingResult] = ()  # those that it speaks of


def all_findings(result: ExperimentResult) -> list[str]:
    """The most telling come first."""
    loops = result.loop_blocks
    found = [
        *(finding.text for finding in _unsteady_results(loops)),
        *_stated(result),
        *pipeline_sentences(result.pipelines),
    ]
    found += _grouped(loops, _no_effect) + _grouped(loops, _speed)
    found += _grouped([block for block in loops if block.intra_baseline], _intra_threads)
    found += _steady_results(loops)
    for kind in (_pruned, _repeated_updates, _orders, _in_flight, _claims):
        found += _grouped(loops, kind)
    found += _torn(result.settings)
    if held := sum(setting.held for setting in result.settings):
        broken = sum(len(setting.broken) for setting in result.settings)
        found.append(
            f"{held} of {counted(held + broken, 'check')} of the experiment's expectations held."
        )
    return [_with_doubt(result, text) for text in found]


def headlines(result: ExperimentResult) -> list[str]:
    """The two or three findings that a reader meets first. The first sums the experiment up."""
    return [_with_doubt(result, text) for text in _headlines(result)]


def headline_settings(result: ExperimentResult) -> list[Sequence[SettingResult]]:
    """For each headline, the settings that it speaks of. Empty if it singles none out."""
    return list(_headlines(result).values())


def _headlines(result: ExperimentResult) -> dict[str, Sequence[SettingResult]]:
    found = [
        *(
            _Finding(text, [s for s in result.settings if text in s.statements])
            for text in _stated(result)
        ),
        *map(_Finding, pipeline_headlines(result.pipelines)),
    ]
    if blocks := result.loop_blocks:
        found = [*_unsteady_results(blocks), *found, *filter(None, _loop_headlines(blocks))]
    return dict(list(dict(found).items())[:_MOST_HEADLINES])


def _loop_headlines(blocks: Sequence[BlockResult]) -> Iterator[_Finding | None]:
    """What the setting changes comes before what it leaves alone."""
    ignoring = [block for block in blocks if ignores_setting(block)]
    no_effect = _clearest(blocks, ignoring[:1], _no_effect)
    speed, changes_speed = None, False
    if telling := most_telling_speed(blocks):
        block, best = telling
        named = [s for s in block.sound if s.parallel_iterations == best.parallel_iterations]
        if speed := _clearest(blocks, [block], _speed):
            speed = _Finding(speed.text, named)
        changes_speed = best.effect not in (SettingEffect.NO_GAIN, SettingEffect.UNCLEAR)
        if best.effect == SettingEffect.NO_GAIN and len(blocks) > 1:
            speed = _Finding(_no_gain_anywhere(blocks, best), named)
    elif not ignoring:
        speed = _clearest(blocks, blocks, _speed)
    printed = most_varied_first(blocks)
    if orders := _clearest(blocks, printed, _orders):
        orders = _Finding(orders.text, [printed[0].printed[-1][0]])
    varied = any(len(printing.counts) > 1 for block in printed for _, printing in block.printed)
    by_gain = sorted((b for b in blocks if b.intra_baseline), key=_intra_gain, reverse=True)

    yield no_effect if len(ignoring) == len(blocks) else None
    yield speed if changes_speed else None
    yield _clearest(by_gain, by_gain, _intra_threads)
    yield _clearest(blocks, blocks, _pruned)
    yield orders if varied else None
    yield speed
    yield from map(_Finding, _steady_results(blocks)[:1])
    yield no_effect
    yield orders


def _no_gain_anywhere(blocks: Sequence[BlockResult], best: Headline) -> str:
    reached = [block for block in blocks if not ignores_setting(block)]
    compared = sum(len(block.gains) for block in reached)
    return (
        f"parallel_iterations does not help: the best of {counted(compared, 'comparison')} is "
        f"{with_interval(best.gain)}.{_unconfirmed(reached)}"
    )


def _unconfirmed(blocks: Sequence[BlockResult]) -> str:
    """Ends a sentence about the speed of these blocks, which a reader may meet with no warning."""
    found = ((block, headline(block.gains)) for block in blocks)
    doubts = (speed_doubt(block, speed) for block, speed in found if speed)
    doubt = next(filter(None, doubts), None)
    return f" This is not confirmed: {_DOUBTS[doubt]}." if doubt else ""


def _clearest(
    blocks: Sequence[BlockResult], ranked: Sequence[BlockResult], say: _Say
) -> _Finding | None:
    """What is said of the first block that has it, with its label unless it is true of all."""
    for block in ranked:
        if text := say(block):
            if all(say(b) == text for b in blocks):
                return _Finding(text, [setting for b in blocks for setting in b.sound])
            return _Finding(_placed(text, [block]), block.sound)
    return None


def _intra_gain(block: BlockResult) -> float:
    return max((s.intra_speedup.value for s in block.settings if s.intra_speedup), default=0)


def _stated(result: ExperimentResult) -> list[str]:
    """What the experiment's expectations say, if it was checked and never proved wrong."""
    said = dict.fromkeys(expected.says for expected in result.experiment.expect if expected.says)
    return [
        text
        for text in said
        if {s.statements.get(text) for s in result.settings} - {None} == {True}
    ]


def _with_doubt(result: ExperimentResult, text: str) -> str:
    """What an expectation says of speed is no surer than the timing that bore it out."""
    if not any(e.says == text and "verdict" in e.outcomes() for e in result.experiment.expect):
        return text
    blocks = [b for b in result.blocks if any(text in s.statements for s in b.settings)]
    return text + _unconfirmed(blocks)


def _few(sentences: list[str]) -> list[str]:
    rest = len(sentences) - _MOST_OF_A_KIND
    return (
        sentences
        if rest <= 1
        else [*sentences[:_MOST_OF_A_KIND], f"The table has {rest} more like these."]
    )


def _grouped(blocks: Sequence[BlockResult], say: _Say) -> list[str]:
    """Says each thing once, and names the blocks unless it is true of all."""
    alike: dict[str, list[BlockResult]] = defaultdict(list)
    for block in blocks:
        if text := say(block):
            alike[text].append(block)
    return _few(
        [text if len(some) == len(blocks) else _placed(text, some) for text, some in alike.items()]
    )


def _placed(text: str, blocks: Sequence[BlockResult]) -> str:
    """The finding, with where it holds at the end of its first sentence."""
    labels = first_few((block.label for block in blocks), _MOST_LABELS, separator="; ")
    first, stop, rest = text.partition(". ")
    return f"{first.removesuffix('.')} ({labels}){stop or '.'}{rest}"


def _no_effect(block: BlockResult) -> str | None:
    found = reach(block.survey) if block.survey else Reach()
    place = f" See {found.source}." if found.source else ""
    return f"{found.sentence}{place} {found.remedy}" if found.obstacle else None


def _speed(block: BlockResult) -> str | None:
    if not (base := block.baseline) or not base.time or _no_effect(block):
        return None
    said = speed_sentence(block.gains, base.parallel_iterations, base.time.value)
    return said + _unconfirmed([block])


def _intra_threads(block: BlockResult) -> str | None:
    gains = [(s.parallel_iterations, s.intra_speedup) for s in block.settings if s.intra_speedup]
    if not gains or not block.intra_baseline:
        return None
    own = counted(block.planned.intra_threads or 0, "intra-op thread")
    other = block.intra_baseline.planned.intra_threads or "the program's own"
    said = (
        f"{TOO_NOISY if gain.is_vague else f'{with_interval(gain)}, {verdict(gain)},'} at "
        f"{_setting_name(p, is_first=n == 0)}"
        for n, (p, gain) in enumerate(gains)
    )
    return f"With {own} rather than {other}, the speed-up is {', and '.join(said)}."


def _setting_name(parallel_iterations: int | None, is_first: bool) -> str:
    """A sentence spells the name out only once."""
    return f"parallel_iterations={parallel_iterations}" if is_first else str(parallel_iterations)


def _unsteady_results(blocks: Sequence[BlockResult]) -> Iterator[_Finding]:
    pairs = [(block, s) for block in blocks for s in block.sound]
    differing = by_place((b, s, s.same_result) for b, s in pairs if s.same_result is False)
    for place in differing.values():
        yield _Finding(
            f"The result changes with the setting: it differs from the lowest setting's {place}. "
            "`loopbench check` finds the line.",
            [setting for _, setting in pairs if setting.same_result is False],
        )
    unsteady = [b for b in blocks if b.baseline and b.baseline.same_result is None]
    if unsteady:
        yield _Finding(
            f"The result varies even at the lowest setting ({listed(b.label for b in unsteady)}), "
            "from the same starting state. `loopbench check` tells a race from other causes.",
            [block.sound[0] for block in unsteady],
        )


def _steady_results(blocks: Sequence[BlockResult]) -> list[str]:
    steady = [block for block in blocks if all(s.same_result for s in block.sound)]
    lead = "The result is" if len(steady) == len(blocks) else "Otherwise the result is"
    alike = len({repr(block.sound[0].results) for block in steady}) == 1

    def say(block: BlockResult) -> str:
        result = spoken(block.sound[0].shown_results[0])
        readable = len(result) <= _LONGEST_RESULT and not block.sound[0].has_digest
        if len(block.sound) == 1:
            return f"{lead} {result if readable else 'the same'} in every call."
        if readable:
            return f"{lead} {result} at every setting."
        # Blocks with other params may each have a result of their own.
        return f"{lead} the same at every {'setting' if alike else 'value of parallel_iterations'}."

    return _grouped(steady, say)


def _pruned(block: BlockResult) -> str | None:
    graph = block.survey and block.survey.graph
    if not block.survey or not graph or hiding(graph, lambda node: is_print(node.op)):
        return None
    kept = {label_of(node.message or "") for node in graph.prints}
    built = dict.fromkeys(map(label_of, block.survey.messages))
    silent = [label for label in built if label not in kept]
    return (
        f"{listed(silent)} never prints: nothing that is fetched needs it, so TensorFlow prunes it."
        if silent
        else None
    )


def _repeated_updates(block: BlockResult) -> str | None:
    repeated = [updates for updates in block.updates if updates.most > 1]
    if not repeated:
        return None
    worst = max(repeated, key=lambda updates: updates.most)
    how_often = "twice" if worst.most == 2 else f"{worst.most:,} times"
    others = dict.fromkeys(u.variable for u in repeated if u.variable != worst.variable)
    return (
        f"The variable {worst.variable} was updated {how_often} in one "
        f"{'iteration' if worst.loop else 'call'}{at_lines(op.source for op in worst.ops)}."
        + (f" Also updated more than once: {listed(others)}." if others else "")
    )


def _orders(block: BlockResult) -> str | None:
    printed = block.printed
    if not printed:
        traced = [s.printing for s in block.settings if s.printing and s.printing.checked]
        if not traced or any(printing.forbidden for printing in traced):
            return None
        return (
            "The ops ran in an order that the graph allows, at the "
            f"{counted(len(traced), 'setting')} whose trace could be checked."
        )
    if all(len(printing.counts) == 1 and printing.allowed_json == 1 for _, printing in printed):
        return "The prints come in one order at every setting, and no other is possible."
    ends = printed[:1] + printed[1:][-1:]
    seen = ", and in ".join(
        f"{_seen(printing)} at {_setting_name(s.parallel_iterations, is_first=n == 0)}"
        for n, (s, printing) in enumerate(ends)
    )
    calls = listed(
        dict.fromkeys(counted(len(printing.calls.output_of), "call") for _, printing in ends)
    )
    doubt = ""
    if not all(printing.checked for _, printing in printed):
        why = next(
            (
                printing.unknown
                for _, printing in printed
                if not printing.checked and printing.unknown
            ),
            None,
        )
        doubt = f" Not all were checked against the graph{f': {why}' if why else ''}."
    return f"In {calls}, the prints came in {seen}.{doubt}"


def _seen(printing: Printing) -> str:
    seen, possible = len(printing.counts), printing.allowed_count
    if possible is None or printing.forbidden:
        return counted(seen, "order")
    if possible == 1:
        return "the only possible order"
    return f"{count_text(seen)} of {count_text(possible)} possible orders"


def _in_flight(block: BlockResult) -> str | None:
    widest = max(block.settings, key=lambda setting: setting.in_flight or 0)
    if (widest.in_flight or 0) < 2:
        return None
    return (
        f"Up to {widest.in_flight} iterations were in flight (started but not finished) at once, "
        f"first at parallel_iterations={widest.parallel_iterations}."
    )


def _claims(block: BlockResult) -> str | None:
    """What the graph proves about the counter's print and another, at the highest setting."""
    for setting, printing in block.printed[-1:]:
        settled = printing.allowed.claims() if printing.allowed else ()
        if 1 < len(settled) <= _MOST_CLAIMS:
            said = " ".join(claim.sentence for claim in settled)
            return (
                f"At parallel_iterations={setting.parallel_iterations}, the graph alone proves the "
                f"following. Here label@k means a print in iteration k. {said}"
            )
    return None


def _torn(settings: Sequence[SettingResult]) -> list[str]:
    lines = sum(setting.printing.torn_lines for setting in settings if setting.printing)
    if not lines:
        return []
    return [
        f"{counted(lines, 'line')} held more than one print. Print writes its text and its newline "
        "separately, so another thread's print can land between them."
    ]
