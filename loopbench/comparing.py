"""Is a result the same as another? Every command asks here."""

from typing import Any

from loopbench.protocol.evidence import Survey


def same_result(
    results: list[Any], baseline: list[Any], parallel_iterations: int | None, survey: Survey | None
) -> bool | None:
    """Whether a setting's distinct results are those of a baseline at `parallel_iterations`.

    None if the baseline does not agree with itself. At 1, the survey is one more of its calls.
    """
    again = [survey.result] if survey and parallel_iterations == 1 and not survey.cut else baseline
    return results == baseline if results and len(baseline) == 1 and baseline == again else None
