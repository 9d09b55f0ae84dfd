"""Names blocks and settings by what tells them from the others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from loopbench.findings.results import BlockResult, SettingResult
from loopbench.wording import counted, differing, first_few, label, listed

T = TypeVar("T")


def label_blocks(blocks: Sequence[BlockResult]) -> None:
    firsts = [block.settings[0] for block in blocks]
    names = differing(setting.params for setting in firsts)
    modes_differ = len({setting.mode for setting in firsts}) > 1
    for block, setting in zip(blocks, firsts, strict=True):
        parts = [
            f"{setting.mode} mode" if modes_differ and setting.mode else "",
            label(setting.params, names),
            counted(setting.threads, "thread") if setting.parallel_iterations else "",
            counted(setting.intra_threads, "intra-op thread") if setting.intra_threads else "",
        ]
        block.label = ", ".join(filter(None, parts))


def by_place(found: Iterable[tuple[BlockResult, SettingResult, T]]) -> dict[T, str]:
    """For each distinct thing, the settings that gave it: "at parallel_iterations=2 (1 thread)"."""
    places: dict[T, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for block, setting, thing in found:
        places[thing][block.label] += filter(None, [setting.parallel_iterations])
    return {thing: _place(settings) for thing, settings in places.items()}


def _place(settings_by_label: dict[str, list[int]]) -> str:
    """Blocks that have the same settings are named together."""
    labels: dict[str, list[str]] = defaultdict(list)
    for name, settings in settings_by_label.items():
        labels[listed(settings)].append(name)
    few = {settings: first_few(names, separator="; ") for settings, names in labels.items()}
    return listed(
        f"at parallel_iterations={settings} ({names})"
        if settings
        else f"with {names or 'its params'}"
        for settings, names in few.items()
    )
