"""An experiment's findings in plain sentences, computed from its data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.findings.words.labels import by_place
from loopbench.graph.effects import is_print
from loopbench.graph.reach import Reach, hiding, reach
from loopbench.logs.prints import label_of
from loopbench.pipelines.words import pipeline_sentences
from loopbench.speed.words import speed_sentence
from loopbench.wording import (
    TOO_NOISY,
    count_text,
    counted,
    first_few,
    listed,
    spoken,
    verdict,
    with_interval,
)

_MOST_OF_A_KIND = 6  # a large grid has its table
_MOST_CLAIMS = 3  # more have their table
_MOST_LABELS = 3
_LONGEST_RESULT = 60  # characters; a longer one has its table
Say = Callable[[BlockResult], str | None]


def of(result: ExperimentResult) -> list[str]:
    drained = [(s.params, s.pipeline) for s in result.settings if s.pipeline]
    loops = result.loop_blocks
    found = [*unsteady_results(loops), *stated(result), *pipeline_sentences(drained)]
    found += _grouped(loops, no_effect) + _grouped(loops, speed)
    found += _grouped([block for block in loops if block.intra_baseline], intra_threads)
    found += steady_results(loops)
    for kind in (pruned, orders, _in_flight, _claims):
        found += _grouped(loops, kind)
    found += torn(result.settings)
    if held := sum(setting.held for setting in result.settings):
        broken = sum(len(setting.broken) for setting in result.settings)
        found.append(
            f"{held} of {counted(held + broken, 'check')} of the experiment's expectations held."
        )
    return found


def stated(result: ExperimentResult) -> list[str]:
    """What the experiment's expectations say, if it was checked and never proved wrong."""
    said = dict.fromkeys(one.says for one in result.experiment.expect if one.says)
    return [
        text
        for text in said
        if {s.statements.get(text) for s in result.settings} - {None} == {True}
    ]


def _few(sentences: list[str]) -> list[str]:
    rest = len(sentences) - _MOST_OF_A_KIND
    return (
        sentences
        if rest <= 1
        else [*sentences[:_MOST_OF_A_KIND], f"The table has {rest} more like these."]
    )


def _grouped(blocks: Sequence[BlockResult], say: Say) -> list[str]:
    """Says each thing once, and names the blocks unless it is true of all."""
    alike: dict[str, list[BlockResult]] = defaultdict(list)
    for block in blocks:
        if text := say(block):
            alike[text].append(block)
    return _few(
        [text if len(some) == len(blocks) else placed(text, some) for text, some in alike.items()]
    )


def placed(text: str, blocks: Sequence[BlockResult]) -> str:
    """The finding, with where it holds at the end of its first sentence."""
    labels = first_few((block.label for block in blocks), _MOST_LABELS, separator="; ")
    first, stop, rest = text.partition(". ")
    return f"{first.removesuffix('.')} ({labels}){stop or '.'}{rest}"


def no_effect(block: BlockResult) -> str | None:
    found = reach(block.survey) if block.survey else Reach()
    place = f" See {found.source}." if found.source else ""
    return f"{found.sentence}{place} {found.remedy}" if found.obstacle else None


def speed(block: BlockResult) -> str | None:
    if not (base := block.baseline) or not base.time or no_effect(block):
        return None
    return speed_sentence(block.gains, base.parallel_iterations, base.time.value)


def intra_threads(block: BlockResult) -> str | None:
    gains = [(s.parallel_iterations, s.intra_speedup) for s in block.settings if s.intra_speedup]
    if not gains or not block.intra_baseline:
        return None
    own = counted(block.planned.intra_threads or 0, "intra-op thread")
    other = block.intra_baseline.planned.intra_threads or "the program's own"
    said = (
        f"{TOO_NOISY if gain.is_vague else f'{with_interval(gain)}, {verdict(gain)},'} at "
        f"{'parallel_iterations=' * (not n)}{window}"
        for n, (window, gain) in enumerate(gains)
    )
    return f"With {own} rather than {other}, the speed-up is {', and '.join(said)}."


def unsteady_results(blocks: Sequence[BlockResult]) -> Iterator[str]:
    pairs = [(block, s) for block in blocks for s in block.sound]
    differing = by_place((b, s, "") for b, s in pairs if s.same_result is False)
    for place in differing.values():
        yield (
            f"The result changes with the setting: it differs from the lowest setting's {place}. "
            "`loopbench check` finds the line."
        )
    unsteady = [b for b in blocks if b.baseline and b.baseline.same_result is None]
    if unsteady:
        yield (
            f"The result varies even at the lowest setting ({listed(b.label for b in unsteady)}), "
            "from the same starting state. `loopbench check` tells a race from other causes."
        )


def steady_results(blocks: Sequence[BlockResult]) -> list[str]:
    steady = [block for block in blocks if all(s.same_result for s in block.sound)]
    lead = "The result is" if len(steady) == len(blocks) else "Otherwise the result is"

    def say(block: BlockResult) -> str:
        result = spoken(block.sound[0].shown_results[0])
        readable = len(result) <= _LONGEST_RESULT and "sha256:" not in result
        where = "at every setting" if len(block.settings) > 1 else "in every call"
        return f"{lead} {result if readable else 'the same'} {where}."

    return _grouped(steady, say)


def pruned(block: BlockResult) -> str | None:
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


def orders(block: BlockResult) -> str | None:
    printed = block.printed
    if not printed:
        traced = [s.printing for s in block.settings if s.printing and s.printing.checked]
        if not traced or any(one.forbidden for one in traced):
            return None
        return (
            "The ops ran in an order that the graph allows, at the "
            f"{counted(len(traced), 'setting')} whose trace could be checked."
        )
    if all(len(one.counts) == 1 and one.allowed_json == 1 for _, one in printed):
        return "The prints come in one order at every setting, and no other is possible."
    ends = printed[:1] + printed[1:][-1:]
    seen = ", and in ".join(
        f"{_seen(one)} at {'parallel_iterations=' * (not n)}{s.parallel_iterations}"
        for n, (s, one) in enumerate(ends)
    )
    calls = listed(dict.fromkeys(counted(len(one.calls.output_of), "call") for _, one in ends))
    doubt = ""
    if not all(one.checked for _, one in printed):
        why = next((one.unknown for _, one in printed if not one.checked and one.unknown), None)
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
    """What the model settles of the counter and another label, at the widest setting."""
    for setting, printing in block.printed[-1:]:
        settled = printing.allowed.claims() if printing.allowed else ()
        if 1 < len(settled) <= _MOST_CLAIMS:
            said = " ".join(claim.sentence for claim in settled)
            return (
                f"At parallel_iterations={setting.parallel_iterations}, the graph alone proves the "
                f"following. Here label@k means a print in iteration k. {said}"
            )
    return None


def torn(settings: Sequence[SettingResult]) -> list[str]:
    lines = sum(setting.printing.torn_lines for setting in settings if setting.printing)
    if not lines:
        return []
    return [
        f"{counted(lines, 'line')} held more than one print. Print writes its text and its newline "
        "separately, so another thread's print can land between them."
    ]
