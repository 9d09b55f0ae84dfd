"""Finds the wait for input, and the stage or the Python that it is spent on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from loopbench.journal.costs import Cost, RunCosts, recurring_s
from loopbench.protocol.journal import Frame, InputStage, Journal, Stack
from loopbench.speed.whole_run.drags import InputWait
from loopbench.thresholds import NEXT_S

_FEWEST_LOOKS = 3


def input_waits(costs: RunCosts) -> Iterator[InputWait]:
    if not costs.steps:
        return
    waits = costs.of("input")
    piped = [
        c for c in waits if c.activity and c.activity.pipeline and c.activity.pipeline.is_users
    ]
    if piped and (cost_s := recurring_s(piped)):
        yield _of_pipeline(costs, max(piped, key=lambda cost: cost.recurring_s), cost_s)
    # What is sampled at the line that reads a dataset, or in Keras, is their own plumbing.
    readers = costs.journal.stacks_of("input") | costs.journal.stacks_of("keras")
    own = [cost for cost in waits if cost.sample and cost.stack and cost.stack not in readers]
    if cost_s := recurring_s(own):
        frame = _heaviest(costs.journal, [(cost.stack, cost.recurring_s) for cost in own])
        yield InputWait(
            source=frame.source,
            cost_s=cost_s,
            saved_s=cost_s,
            maker="python",
            pipeline=None,
            stage=None,
            python=frame,
        )


def _of_pipeline(costs: RunCosts, wait: Cost, cost_s: float) -> InputWait:
    journal, reader = costs.journal, wait.activity
    assert costs.steps and reader and (pipeline := reader.pipeline)
    stage = pipeline.slowest
    seen = sum(looks for _, looks in journal.feeding) >= _FEWEST_LOOKS
    python = _heaviest(journal, journal.feeding) if seen else None
    source = (stage and stage.source) or pipeline.source
    is_keras = reader.stack in journal.stacks_of("keras")
    # Keras makes a dataset of a generator or a PyDataset, at the line that calls `fit`.
    by_keras = is_keras and bool(
        stage and stage.name == "from_generator" and "from_generator" not in _text(stage)
    )
    if suspects := pipeline.suspects:
        later = reversed(pipeline.stages[: pipeline.stages.index(suspects[0])])
        source = next((s.source for s in later if s.name == "shuffle"), source)
    elif python and (by_keras or not stage):
        source = python.source
    return InputWait(
        source=source,
        cost_s=cost_s,
        saved_s=max(0.0, cost_s - NEXT_S * max(reader.count - 1, costs.steps.later)),
        maker="keras" if by_keras else "dataset",
        pipeline=pipeline,
        stage=stage,
        python=python,
    )


def _text(stage: InputStage) -> str:
    return stage.source.text if stage.source else ""


def _heaviest(journal: Journal, weighed: Sequence[tuple[Stack, float]]) -> Frame:
    weights = Counter[int]()
    for stack, weight in weighed:
        weights.update({stack[-1]: weight})
    return journal.frames[weights.most_common(1)[0][0]]
