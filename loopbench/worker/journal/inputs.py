"""Times the waits for tf.data, and reads what tf.data itself has measured of each stage."""

import contextlib
import re
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from loopbench.protocol.journal import RUNS_CODE, InputStage, Pipeline
from loopbench.protocol.loop_graph import Source
from loopbench.worker.journal.keeping import JournalKeeper
from loopbench.worker.journal.ledger import Site
from loopbench.worker.pipelines.lines import made_by
from loopbench.worker.sources import is_installed, source_of
from loopbench.worker.tf_private.datasets import dataset_read_by, handle_of, input_datasets

_NOTABLE_WAIT_S = 0.002  # in one pass, before its stages are worth reading
_HANDOVER_S = 50e-6  # what a graph takes to get an element that is ready
_MOST_STAGES = 64
_KEPT_GAPS = 100  # by tf.data
_VARIANTS = re.compile(r"^(Parallel|Legacy|Memory|File|Forever|Finite|Padded)+|(V\d|Impl)$")
_OTHER_NAMES = {"FromTensor": "Tensor", "ShuffleAndRepeat": "Shuffle", "MapAndBatch": "Map"}
_READS = re.compile(r"Dataset$|load|snapshot")  # a stage that reads files
_METHODS = {"tensor_slice": "from_tensor_slices", "tensor": "from_tensors"}


@dataclass
class _Reading:
    """One iterator, as far as it has been read."""

    iterator: "weakref.ref[Any]"
    count: int = 0
    waited_s: float = 0.0
    elements: int = 0  # these three are as of the last look at tf.data's own times
    clock_s: float = 0.0
    calls_s: float = 0.0


class InputWatch:
    def __init__(self, keeper: JournalKeeper) -> None:
        self._keeper = keeper
        self._readings: dict[int, _Reading] = {}  # by the id of the iterator's handle
        self._longest_s: dict[Site, float] = {}  # the wait of the pass whose stages it has
        self._in_graph: dict[Site, tuple[float, float]] = {}  # seconds of waiting, and of calls

    def on_iterator(self, iterator: Any) -> None:
        key = id(handle_of(iterator))
        self._readings[key] = _Reading(weakref.ref(iterator, lambda _: self._readings.pop(key, 0)))

    def on_next(self, iterator: Any, run: Callable[[], Any]) -> Any:
        keeper = self._keeper
        if not (ledger := keeper.free_ledger()):
            return run()
        site = ledger.site("input", "", keeper.here())
        if id(handle_of(iterator)) not in self._readings:
            self.on_iterator(iterator)
        reading = self._readings[id(handle_of(iterator))]
        element = keeper.timed(ledger, site, run)
        reading.count += 1
        reading.waited_s += site.last[-1][1]
        if not site.pipeline or (_is_due(reading.count) and self._is_longest(site, reading)):
            with keeper.noting():
                site.pipeline = self._pipeline(iterator, _model_of(iterator), reading.waited_s)
        return element

    def _is_longest(self, site: Site, reading: _Reading) -> bool:
        if reading.waited_s < max(_NOTABLE_WAIT_S, 1.2 * self._longest_s.get(site, 0.0)):
            return False
        self._longest_s[site] = reading.waited_s
        return True

    def after_call(self, site: Site, inputs: Sequence[Any], is_cold: bool) -> None:
        """Finds how long a graph waits for an iterator that it reads itself.

        tf.data notes the gaps between giving an element and being asked for the next. The rest of
        the time, the graph was waiting.
        """
        if not self._readings or (site.warm_s and not site.pipeline and site.count > 4):
            return
        reading = next(filter(None, map(self._readings.get, map(id, inputs))), None)
        if not reading or (iterator := reading.iterator()) is None:
            return
        reading.count += 1
        if not (is_cold or _is_due(reading.count)):
            return
        now, calls_s = time.perf_counter(), site.seconds
        with self._keeper.noting():
            model = _model_of(iterator)
            elements = model.nodes[model.output].num_elements if model else 0
            if reading.elements and (new := elements - reading.elements) > 0 and not is_cold:
                gaps = list(model.gap_times)[-min(new, _KEPT_GAPS) :]
                waited_s = now - reading.clock_s - new * sum(gaps) / max(1, len(gaps)) / 1e6
                waited_s -= new * _HANDOVER_S
                reading.waited_s += waited_s
                waits_s, spent_s = self._in_graph.get(site, (0.0, 0.0))
                self._in_graph[site] = (waits_s + waited_s, spent_s + calls_s - reading.calls_s)
            reading.elements, reading.clock_s, reading.calls_s = elements, now, calls_s
            site.pipeline = self._pipeline(iterator, model, reading.waited_s)
            if site in self._in_graph:
                waits_s, spent_s = self._in_graph[site]
                share = min(1.0, max(0.0, waits_s / spent_s)) if spent_s > 0 else None
                site.pipeline = site.pipeline.model_copy(update={"waiting_share": share})

    def _pipeline(self, iterator: Any, model: Any, waited_s: float) -> Pipeline:
        datasets = _from([dataset] if (dataset := dataset_read_by(iterator)) is not None else [])
        own = [dataset for dataset in datasets if not _is_made_by_keras(dataset)]
        return Pipeline(
            source=self._source((own or datasets)[0]) if datasets else None,
            is_users=bool(own) or any(_method(dataset) == "from_generator" for dataset in datasets),
            stages=self._stages(model, datasets[0], waited_s) if model and datasets else [],
            is_cached=any(_kind(dataset) == "Cache" for dataset in datasets),
        )

    def _source(self, dataset: tf.data.Dataset) -> Source | None:
        return source_of(made_by.get(dataset, ()), self._keeper.program_file())

    def _stages(self, model: Any, last: tf.data.Dataset, waited_s: float) -> list[InputStage]:
        elements = max(1, model.nodes[model.output].num_elements)
        found: dict[tuple[str, Source | None], tuple[float, int]] = {}
        spent: list[tf.data.Dataset] = []
        for dataset, node, threads in _matched(model.nodes, model.output, last, 1):
            if _kind(dataset) == "Shuffle" and not any(n in model.nodes for n in node.inputs):
                spent += _from(input_datasets(dataset))
            key = (_method(dataset), self._source(dataset))
            seconds, most = found.get(key, (0.0, 1))
            found[key] = (seconds + node.processing_time / 1e9 / threads, max(most, threads))
        # Once a shuffle holds all the data, tf.data drops the times of the stages before it. The
        # wait that is then unexplained is shared by those of them that do any work.
        keys = [(_method(dataset), self._source(dataset)) for dataset in spent]
        lost_s = max(0.0, waited_s - sum(seconds for seconds, _ in found.values()))
        keys = [key for key in dict.fromkeys(keys) if key not in found]
        working = [key for key in keys if key[0] in RUNS_CODE or _READS.search(key[0])] or keys[-1:]
        found |= {key: (lost_s / len(working) if key in working else 0.0, 1) for key in keys}
        return [
            InputStage(
                name=name,
                source=source,
                seconds=seconds / elements,
                parallelism=threads,
                is_suspect=len(working) > 1 and (name, source) in working,
            )
            for (name, source), (seconds, threads) in found.items()
        ]


def _from(last: list[tf.data.Dataset]) -> list[tf.data.Dataset]:
    """These, and all that they are made from."""
    datasets = list(last)
    for dataset in datasets:  # grows as it goes
        datasets += input_datasets(dataset)[: max(0, _MOST_STAGES - len(datasets))]
    return datasets


def _is_due(count: int) -> bool:
    """At 1, 2, 3, 4, 6, 8, 12 and so on, so that looking costs ever less."""
    return count % (1 << max(0, count.bit_length() - 2)) == 0


def _model_of(iterator: Any) -> Any:
    """None if autotuning, which keeps the times, is off, or if this TensorFlow cannot give them."""
    with contextlib.suppress(tf.errors.OpError, ValueError, AttributeError):
        return tf.data.experimental.get_model_proto(iterator)
    return None


def _matched(
    nodes: Any, number: int, dataset: tf.data.Dataset, threads: int
) -> Iterator[tuple[tf.data.Dataset, Any, int]]:
    """Each node from this one back, with the dataset that it runs and the threads that share it.

    tf.data adds, drops and fuses stages. A node that matches none counts for the stage at hand.
    """
    node = nodes[number]
    name = _VARIANTS.sub("", node.name)
    name, ahead = _OTHER_NAMES.get(name, name), dataset
    while _kind(ahead) != name and len(inputs := input_datasets(ahead)) == 1:
        if name == "Prefetch" and _kind(ahead) not in ("Options", "Prefetch"):
            break
        ahead = inputs[0]
    is_match = _kind(ahead) == name and not node.name.endswith("Impl")
    widths = (int(p.state_value) for p in node.parameters if p.name == "parallelism")
    width = max(threads, next(widths, 1))
    yield (ahead if is_match else dataset), node, width
    sources = input_datasets(ahead) if is_match else [dataset]
    for place, inner in enumerate(number for number in node.inputs if number in nodes):
        if place < len(sources):
            yield from _matched(nodes, inner, sources[place], threads)
        else:  # made by this stage's own function, as in flat_map and interleave
            owner, below = ahead if is_match else dataset, [inner]
            for number in below:  # grows as it goes
                below += (other for other in nodes[number].inputs if other in nodes)
                yield owner, nodes[number], width


def _kind(dataset: tf.data.Dataset) -> str:
    name = re.sub(r"^_|Dataset(V\d)?", "", type(dataset).__name__)
    return _VARIANTS.sub("", name)


def _method(dataset: tf.data.Dataset) -> str:
    if any(file.endswith("from_generator_op.py") for file, _ in made_by.get(dataset, ())):
        return "from_generator"
    if (kind := _kind(dataset)).endswith(("Record", "Line", "Csv")):
        return f"{kind}Dataset"
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", kind).lower()
    return _METHODS.get(name, name)


def _is_made_by_keras(dataset: tf.data.Dataset) -> bool:
    for file, _ in reversed(made_by.get(dataset, ())):
        if not is_installed(file):
            return False
        if "data_adapter" in file:
            return True
    return dataset not in made_by
