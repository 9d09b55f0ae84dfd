"""Names blocks and settings by what tells them from the others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from loopbench.findings.results import BlockResult, SettingResult
from loopbench.wording import counted, differing, first_few, label, listed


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


def by_place(found: Iterable[tuple[BlockResult, SettingResult, str]]) -> dict[str, str]:
    """For each distinct text, the settings that gave it: "at parallel_iterations=2 (1 thread)"."""
    places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for block, setting, text in found:
        places[text][block.label] += filter(None, [setting.parallel_iterations])
    worded = {}
    for text, blocks in places.items():
        labels: dict[str, list[str]] = defaultdict(list)
        for name, windows in blocks.items():
            labels[listed(windows)].append(name)
        few = {windows: first_few(names, separator="; ") for windows, names in labels.items()}
        worded[text] = listed(
            f"at parallel_iterations={windows} ({names})"
            if windows
            else f"with {names or 'its params'}"
            for windows, names in few.items()
        )
    return worded
