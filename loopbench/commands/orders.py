"""Counts, lists and samples the orders that a program's events can take."""

from collections import Counter
from typing import Any

from loopbench.errors import InputError
from loopbench.graph.lengths import cut_for
from loopbench.orders.allowed import AllowedOrders, CountedPrint
from loopbench.orders.events import order_text
from loopbench.orders.left_out import left_out_prints
from loopbench.orders.model import OrderModel
from loopbench.protocol.files import STDERR_FILE
from loopbench.protocol.jobs import SurveyJob
from loopbench.protocol.recording import read_recording
from loopbench.targets.opening import open_program
from loopbench.targets.resolving import TargetName
from loopbench.targets.validation import require_parallel_iterations
from loopbench.targets.words import described

MOST_EVENTS_GIVEN = 5_000_000  # in all the orders of a listing, or of a sample


def allowed_orders(
    target: TargetName,
    parallel_iterations: int | None = None,
    *,
    listing: int = 0,
    sample: int = 0,
    ops: bool = False,
    seed: int = 0,
    **overrides: Any,
) -> AllowedOrders:
    """The orders that can happen at this setting, or at the program's own.

    `listing` is the most orders to list, and `sample` how many to draw uniformly. The events are
    the program's prints; with `ops`, or if it has none, they are its ops in `scope`.
    """
    require_parallel_iterations(parallel_iterations)
    for name, number in {"listing": listing, "sample": sample}.items():
        if type(number) is not int or number < 0:
            raise InputError(f"{name} is {number!r}; give a number of orders, such as {name}=10.")
    with open_program(target, seed, every_graph=not ops, prints=not ops, **overrides) as program:
        survey, folder = program.survey(SurveyJob(), cut_for(program.extent, exact=True))
        experiment = program.experiment
        stderr = None if ops else (folder / STDERR_FILE).read_bytes()
        recording = read_recording(program.root) if program.call else None
    model = OrderModel(survey, stderr, experiment.scope or "", own_prints=True)
    allowed = model.at(parallel_iterations)
    most = MOST_EVENTS_GIVEN // max(len(model.events), 1)
    if sample > most and allowed.count:
        raise InputError(
            f"A sample of {sample:,} is too large for orders of {len(model.events):,} prints or "
            f"ops each. Ask for at most {most:,}."
        )
    loops = model.unrolled.graph.loops.values() if model.unrolled else ()
    own = {loop.name: loop.parallel_iterations for loop in loops}
    given = survey.loop_settings(parallel_iterations)
    shared = set(own.values())
    events = Counter(event.label for event in model.events)
    lines = {event.label: source for event, source in reversed(model.sources.items())}
    call = program.call.name if program.call else None
    return AllowedOrders(
        experiment=experiment.name,
        mode=survey.mode,
        params=program.block.params,
        parallel_iterations=parallel_iterations or (shared.pop() if len(shared) == 1 else None),
        windows={name: given.get(name, setting) for name, setting in own.items()},
        allowed=allowed.count,
        unknown=allowed.unknown,
        traced=model.traced,
        events=dict(events) if loops else {label: events[label] for label in model.labels},
        claims=allowed.claims(),
        orders=sorted(map(order_text, allowed.listing(min(listing, most)))),
        sample=[order_text(order) for order in allowed.sample(sample, seed)],
        prints={
            label: CountedPrint(lines.get(label), model.first_texts[label])
            for label in model.labels
            if label in model.first_texts
        },
        missing=model.missing(parallel_iterations),
        left_out=[] if ops else left_out_prints(survey.graph, recording, call),
        recording=described(program.call),
    )
