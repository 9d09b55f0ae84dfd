"""The words for each cause: what happens, how that is known, and what to do."""

from typing import Literal, NamedTuple

from loopbench.pipelines.result import Cause, CauseName, Symptom
from loopbench.pipelines.suspects import is_racing
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.pipeline import Prediction, Shared, Stage, StageKind, Traits
from loopbench.protocol.splits import Overlap
from loopbench.wording import at_lines

# How well the drains back the blame on a stage.
Support = Literal[
    "cured",  # the symptom went once the stage was sequential
    "alone",  # it stayed once all the other stages were
    "suspect",  # it showed, no other stage could cause it, and the copies settled nothing
    "unseen",  # the graph allows it, and it did not show
    "graph",  # the graph allows it, and the drains could not tell whether the stage caused it
]
_JOIN_FIRST = "If the parts are meant to be independent, nothing is wrong."
_SET_A_SEED = "To repeat a run, call tf.random.set_seed(N) before you build the pipeline."
_OF_CALLS: dict[StageKind, CauseName] = {
    "map": "parallel_map",
    "interleave": "parallel_interleave",
    "batch": "parallel_batch",
}
_STRAIGHTENED: dict[StageKind, str] = {
    "threads": "one thread for that queue",
    "loop": "parallel_iterations=1 there",
    "shuffle": "just that shuffle taken out",
    "shuffle_queue": "just that shuffle taken out",
    "snapshot": "just that snapshot taken out",
    "random": "a seed for its random ops",
    "last_batch": "the last batch kept",
    "takes": "one such op for all parts",
    "fetches": "all parts fetched in one call",
}
_WELL: dict[Symptom, str] = {
    "mismatched": "kept the parts of each sample together",
    "duplicated": "gave each sample once",
    "changed": "gave the same values each time",
    "reordered": "kept the source's order",
    "lost": "lost nothing",
    "differs": "gave the same batches each time",
}


class _Said(NamedTuple):
    name: CauseName
    why: str
    fix: str
    source: Source | None = None  # if it is not the stage's own


def cause_of(stage: Stage, symptom: Symptom, support: Support, drains: int, varies: bool) -> Cause:
    """`varies` tells whether drains differed with only this stage left as it was written."""
    racing = is_racing(stage) and (stage.kind != "shuffle_queue" or (stage.seeded and varies))
    said = _of_race(stage, symptom) if racing else _of_design(stage, symptom)
    source = said.source or stage.source
    return Cause(
        name=said.name,
        symptom=symptom,
        source=source,
        seen=support in ("cured", "alone", "suspect"),
        confirmed=support in ("cured", "alone"),
        race=racing,
        why=said.why,
        evidence=_evidence(stage, symptom, support, drains),
        fix=said.fix,
        stage=None if stage.source == source else stage.source,
        loops=tuple(dict.fromkeys(filter(None, stage.others))) if stage.kind == "loop" else (),
    )


def cause_beyond_stages(traits: Traits) -> Cause:
    """For batches that vary although everything has a seed, and no stage is to blame."""
    state = traits.state or traits.python
    hint = (
        f"Look for two stages or ops that use the state{_at(state.source)} at once, and give each "
        "its own."
        if state
        else "Look for files that change, or an op that reads the clock."
    )
    return Cause(
        name="unknown",
        symptom="differs",
        source=state.source if state else None,
        seen=True,
        confirmed=False,
        race=bool(state),
        why="The batches vary although no seed is missing, and no one stage explains it.",
        evidence="Not confirmed: no changed copy settled it.",
        fix=hint,
    )


def cause_in_python(python: Shared) -> Cause:
    return Cause(
        name="python_random",
        symptom="differs",
        source=python.source,
        seen=True,
        confirmed=False,
        race=False,
        why=f"The Python code{_at(python.source)} seems to give other samples at each reading.",
        evidence=(
            "Two copies differed, although all their stages were sequential and all TensorFlow's "
            "random ops had a seed."
        ),
        fix=(
            "Give a seed to each generator that the code makes, as in np.random.default_rng(N), "
            "and sort any list of files that it reads."
        ),
    )


def cause_of_leak(overlap: Overlap, mover: Source | None) -> Cause:
    stage = "shuffle" if overlap.by_shuffle else "stage"
    fix = "Split first, and reorder each part afterwards."
    if overlap.by_shuffle:
        fix = (
            "Pass reshuffle_each_iteration=False and a seed to that shuffle, and shuffle the "
            "training part again after the split. Or split first."
        )
    if overlap.by_shuffle and mover and _is_built_in(mover):
        # With shuffle=False alone, the parts would be cut from files that are sorted by class.
        fix = (
            "Split the list of files first, and load each part by itself. A Keras loader does that "
            "if you give it validation_split, subset and a seed."
        )
    if overlap.cured:
        evidence = (
            f"Confirmed: the parts shared nothing in a copy with that {stage} held to one order."
        )
    elif overlap.leaked:
        evidence = "Not confirmed: the parts did share samples, but no changed copy settled why."
    elif overlap.is_sifted:
        evidence = (
            "Not confirmed: the parts then go through different stages that can drop samples, "
            "such as a filter, so whether any sample reaches both is not known."
        )
    else:
        evidence = (
            "Not confirmed: this is read from the graph alone, as the samples could not be "
            "followed through both parts. If there is much data, raise --timeout."
        )
    return Cause(
        name="leaky_split",
        symptom="mismatched",
        source=mover,
        seen=bool(overlap.leaked),
        confirmed=overlap.cured,
        race=False,
        why=(
            f"The dataset is split by position{at_lines((overlap.trained, overlap.held_out))}, but "
            f"the {stage}{_at(mover)} comes first, and does not give all passes one order. So "
            "the parts can pick the same samples."
        ),
        evidence=evidence,
        fix=fix,
    )


def cause_of_predict(prediction: Prediction, shuffle: Source | None, seen: bool) -> Cause:
    if prediction.cured:
        evidence = "Confirmed: two passes differed, and agreed in a copy without the shuffle."
    elif seen:
        evidence = "Not confirmed: two passes differed, but no changed copy settled why."
    else:
        evidence = "Not confirmed: this is read from the graph alone."
    way = "with shuffle=False" if shuffle and _is_built_in(shuffle) else "without the shuffle"
    return Cause(
        name="shuffled_predict",
        symptom="reordered",
        source=shuffle,
        seen=seen,
        confirmed=prediction.cured,
        race=False,
        why=(
            f"The dataset that predict reads{_at(prediction.source)} is shuffled anew for each "
            f"pass{_at(shuffle)}. So the rows of its result will not line up with labels that are "
            "read in another pass, or with the source."
        ),
        evidence=evidence,
        fix=(
            f"Predict on a dataset built {way}, or take predictions and labels from the same "
            "batches in one loop. If the order of the rows is never used, nothing is wrong."
        ),
    )


def _is_built_in(shuffle: Source) -> bool:
    """Whether a loader shuffles on the program's behalf."""
    return bool(shuffle.library) or "list_files" in shuffle.text


def _at(source: Source | None) -> str:
    return f" at {source}" if source else ""


def _workers(stage: Stage) -> str:
    count = f"{stage.width} " if stage.width else ""
    if stage.kind == "threads":
        return f"The {count}threads that fill the queue{_at(stage.source)}"
    return f"The {count}parallel calls of the {stage.kind}{_at(stage.source)}"


def _of_race(stage: Stage, symptom: Symptom) -> _Said:
    if stage.kind == "shared_producer":
        return _Said(
            "shared_producer",
            f"The batches{at_lines(stage.others)} each have their own threads, which take turns at "
            f"one producer{_at(stage.source)}. So each batch gets only some of the samples.",
            "Batch all the parts of a sample in one call, as in tf.train.batch([data, label], n).",
            stage.others[-1],
        )
    if stage.kind == "shuffle_queue" and symptom != "mismatched":
        return _Said(
            "shuffle_queue",
            f"The shuffling queue{_at(stage.source)} picks from whichever samples have reached "
            "it by then, so its seed does not fix the order.",
            "Shuffle in the producer (shuffle=True, seed=N), and use tf.train.batch with one "
            "thread.",
        )
    if stage.kind == "shuffle_queue":
        return _of_design(stage, symptom)
    if stage.shares and stage.kind == "loop":
        return _of_loop(stage, stage.shares)
    if stage.shares and (symptom == "changed" or not stage.overtakes):
        return _of_sharing(stage, stage.shares)
    if stage.kind == "threads":
        return _of_threads(stage, symptom)
    if symptom == "differs" and stage.shares:
        # The copy made one call at a time, which ends a race for the state as well.
        said = _of_race(stage, "reordered")
        also = f"If the code{_at(stage.shares.source)} draws random numbers, that is not enough: "
        return said._replace(fix=f"{said.fix} {also}seed them by the element's index.")
    if stage.source and "sloppy" in stage.source.text:
        keep_order = "leave out sloppy=True"
    else:
        keep_order = f"pass deterministic=True to the {stage.kind}"
    why = (
        f"{_workers(stage)} hand on each sample as soon as it is ready, as deterministic is False."
    )
    fix = f"To keep the order, {keep_order}. The calls still run in parallel."
    if symptom == "mismatched":
        why += " The other parts of the sample are joined to it only afterwards."
        fix = f"Zip the parts before the {stage.kind}, or {keep_order}."
    return _Said(_OF_CALLS[stage.kind], why, fix)


def _of_threads(stage: Stage, symptom: Symptom) -> _Said:
    if symptom == "duplicated":
        return _Said(
            "producer_per_thread",
            f"{_workers(stage)} have a producer each, and every one of those gives all the data.",
            "Build the producer once, and let all the threads read from it.",
        )
    if symptom == "mismatched" and len(stage.others) > 1:
        return _Said(
            "two_producers",
            f"{_workers(stage)} each take one part of a sample from each of {len(stage.others)} "
            f"producers{at_lines(stage.others)}. Another thread can take a part in between.",
            "Use one producer for all the parts, as in tf.train.slice_input_producer([first, "
            "second]), or use num_threads=1.",
        )
    why = f"{_workers(stage)} each add a sample as soon as it is ready."
    if symptom == "mismatched":
        return _Said(
            "enqueue_threads",
            f"{why} The other parts of the sample go through another queue.",
            "Batch all the parts of a sample in one call, or use num_threads=1.",
        )
    fix = (
        "Use num_threads=1. To keep both order and speed, use tf.data's map(num_parallel_calls=n)."
    )
    return _Said("enqueue_threads", why, fix)


def _of_loop(stage: Stage, shared: Shared) -> _Said:
    loops = ("loops" if len(set(stage.others)) > 1 else "loop") + at_lines(stage.others)
    at = _at(shared.source)
    does = {
        "random": f"draw from one random stream{at}. Whichever is first gets the next numbers, "
        "even with a seed",
        "variable": f"change one variable{at}, in whichever order they get there",
        "python": f"run the Python code{at} in any order, though it keeps state between calls",
    }
    fix = f"Pass parallel_iterations=1 to the {loops}."
    if shared.kind == "random":
        fix += " To keep the overlap, use stateless random ops, with a seed for each iteration."
    why = f"The iterations of the {loops} overlap, and {does[shared.kind]}."
    return _Said("loop_in_map", why, fix, shared.source)


def _of_sharing(stage: Stage, shared: Shared) -> _Said:
    one_at_a_time = (
        "use num_threads=1"
        if stage.kind == "threads"
        else "call tf.config.experimental.enable_op_determinism(), which makes the calls in turn"
    )
    if shared.kind == "random":
        return _Said(
            "shared_random",
            f"{_workers(stage)} draw from one random stream{_at(shared.source)}. Whichever call "
            "is first gets the next numbers, even with a seed.",
            "Use stateless random ops, seeded by the element's index, as in dataset.enumerate()"
            ".map(lambda i, x: x + tf.random.stateless_uniform(shape, seed=[i, 0])). Or "
            f"{one_at_a_time}.",
            shared.source,
        )
    by_index = (
        "pass in the element's index with dataset.enumerate(), and derive seeds or counts from it"
    )
    if shared.kind == "variable":
        return _Said(
            "shared_state",
            f"{_workers(stage)} change one variable{_at(shared.source)}, in whichever order they "
            "get there. A Keras random layer keeps its seed in such a variable.",
            f"Move a Keras layer into the model. In your own code, {by_index}. Or {one_at_a_time}.",
            shared.source,
        )
    return _Said(
        "shared_state",
        f"{_workers(stage)} run the Python code{_at(shared.source)} in any order, and it keeps "
        "state between calls, as np.random does.",
        f"To make each call stand alone, {by_index}, as in np.random.default_rng(index). Or "
        f"{one_at_a_time}.",
        shared.source,
    )


def _of_design(stage: Stage, symptom: Symptom) -> _Said:
    """What the stage does whichever thread is first."""
    at = _at(stage.source)
    if stage.kind == "fetches":
        return _Said(
            "separate_fetches",
            f"The parts of a sample are fetched in {stage.width} separate calls"
            f"{at_lines(stage.others)}, and each call takes a new sample from the pipeline.",
            "Fetch them in one call, as in data, label = session.run([data_op, label_op]).",
        )
    if stage.kind == "takes":
        return _Said(
            "separate_fetches",
            f"The parts of a sample come from {stage.width} separate get_next() or dequeue ops"
            f"{at_lines(stage.others)}, and each op takes a new sample from the pipeline.",
            "Call it once and unpack the result, as in data, label = iterator.get_next().",
        )
    if stage.kind == "last_batch":
        return _Said(
            "dropped_batch",
            f"The batching{at} drops a last batch that is not full.",
            "Keep it with drop_remainder=False, or allow_smaller_final_batch=True for a queue.",
        )
    if stage.kind == "random":
        return _Said("unseeded_random", f"The random op{at} has no seed.", _SET_A_SEED)
    if stage.kind == "snapshot":
        why = f"The snapshot{at} reads its shards back in an order of its own."
        return _Said("snapshot", why, "Give it a shard_func that returns 0, or use cache().")
    if symptom == "mismatched":
        return _Said(
            "shuffle_before_zip",
            f"The shuffle{at} moves one part of each sample, and the other parts are joined to it "
            "only afterwards.",
            "Join the parts first and shuffle once, as in Dataset.zip((data, labels)).shuffle(n); "
            f"with queues, put all of them in one producer and one batch. {_JOIN_FIRST}",
        )
    if not stage.seeded:
        return _Said("unseeded_shuffle", f"The shuffle{at} has no seed.", _SET_A_SEED)
    fix = "None is needed, unless you want the source's order; then take the shuffle out."
    if stage.source and stage.source.library:
        fix = "If you gave no seed there, the library chose one, and the next run will differ. "
        fix += "Pass seed=N to repeat the order, or shuffle=False to keep the source's."
    return _Said("shuffle", f"The shuffle{at} moves the samples, as it is meant to.", fix)


def _evidence(stage: Stage, symptom: Symptom, support: Support, drains: int) -> str:
    if support == "cured":
        change = _STRAIGHTENED.get(stage.kind, f"just that {stage.kind} made sequential")
        return f"Confirmed: a copy with {change} {_WELL[symptom]}."
    if support == "alone":
        return (
            "Confirmed: it still happens in a copy with all other stages made sequential. Another "
            "stage does the same, so mending this one alone is not enough."
        )
    if support == "unseen":
        return f"The graph allows this, but it did not happen in {drains} readings."
    if support == "suspect":
        return "Not confirmed: the graph points here, but no changed copy settled it."
    return "Not confirmed: this is read from the graph alone."
