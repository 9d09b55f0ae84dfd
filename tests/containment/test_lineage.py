"""The thread at fault is the same whenever the starts are reported."""

from itertools import permutations

import pytest

from loopbench.worker.containment.lineage import Lineage

MAIN, CALLBACK, SHELL, SUBSHELL = 1, 2, 3, 4
STARTS = ((CALLBACK, MAIN), (SHELL, CALLBACK), (SUBSHELL, SHELL))


@pytest.mark.parametrize("refused", [CALLBACK, SHELL, SUBSHELL])
def test_it_is_the_programs_own_thread_in_any_order_of_events(refused):
    for events in permutations((*STARTS, "refusal")):
        lineage = Lineage()
        lineage.note_exec(SHELL)
        for event in events:
            if event == "refusal":
                lineage.note_refusal(refused)
            else:
                lineage.note_start(*event)
        assert lineage.thread_at_fault() == CALLBACK, events
