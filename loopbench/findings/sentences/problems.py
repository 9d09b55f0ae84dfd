"""The findings that make the exit status 1: failed jobs, broken expectations, forbidden orders."""

from loopbench.findings.results import ExperimentResult
from loopbench.orders.events import order_text
from loopbench.wording import by_place, counted


def of(result: ExperimentResult) -> list[str]:
    pairs = [(block, setting) for block in result.blocks for setting in block.settings]
    failed = by_place((b, s, f"{s.status}\n{s.error}") for b, s in pairs if s.error)
    broken = by_place((b, s, text) for b, s in pairs for text in s.broken)
    problems = []
    for text, place in failed.items():
        status, _, error = text.partition("\n")
        problems.append(f"{status.replace('_', ' ').capitalize()} {place}: {error}")
    problems += [f"Broken expectation {place}: {text}." for text, place in broken.items()]
    for block, setting in pairs:
        if setting.printing and (forbidden := setting.printing.forbidden):
            order, violation = next(iter(forbidden.items()))
            problems.append(
                f"{counted(len(forbidden), 'order')} that the model forbids came up at "
                f"{setting.parallel_iterations} ({block.label}), such as "
                f"{order_text(order)[:200]}. {violation}"
            )
    for block in result.blocks:
        if block.timing_error:
            problems.append(f"A timing job failed ({block.label}): {block.timing_error}")
        if block.survey.get("error") and block.baseline:
            problems.append(
                f"With one thread and every window at 1 the program did not finish, so it has no "
                f"model and no timeline ({block.label}): {block.survey['error']}"
            )
    return problems
