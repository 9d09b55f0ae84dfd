"""A run's findings as pandas tables, joined by their `setting` column."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loopbench.answers import Shown
from loopbench.findings import timeline
from loopbench.findings.json_forms import SettingJson
from loopbench.findings.printing import Printing
from loopbench.findings.results import Findings, SettingResult
from loopbench.findings.table_rows import ArrivalRow, CallRow, RecordRow, TimingRow, own_columns
from loopbench.orders.events import order_text
from loopbench.protocol.jobs import CONTROL

NAMES = ("settings", "calls", "records", "ops", "timings", "arrivals")
_AS_JSON = ("params", "results", "hosts", "broken_expectations", "notes")


class Tables(Shown):
    """Each table is built from the run's raw evidence when it is first used."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self._settings = findings.settings
        self.path: Path = findings.run.path
        self.partial: bool = findings.partial
        self.problems: list[str] = findings.problems
        self.manifest: dict[str, Any] = findings.run.manifest.model_dump(mode="json")

    def __repr__(self) -> str:
        return f"<loopbench run {self.path} with tables {', '.join(NAMES)}>"

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in NAMES:
            raise KeyError(f"{name} is not one of {', '.join(NAMES)}")
        return getattr(self, name)

    def to_json(self) -> dict[str, Any]:
        """What `loopbench run --json` prints."""
        return self.findings.to_json()

    @cached_property
    def settings(self) -> pd.DataFrame:
        """A row a setting. Lists, params and results are JSON text."""
        rows = []
        for number, setting in enumerate(self._settings):
            row = {"setting": number} | SettingJson.of(setting).to_json()
            del row["orders"]
            row |= {key: json.dumps(row[key], ensure_ascii=False) for key in _AS_JSON if key in row}
            # A count of orders can be too large for any column of whole numbers.
            row["allowed"] = _as_float(row["allowed"])
            rows.append({key: _encodable(value) for key, value in row.items()})
        return pd.DataFrame(rows)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """A row a printing call. `index_in_session` tells cold calls from warm ones."""
        columns = own_columns(CallRow)
        return self._joined(columns, lambda s: s.printing and _calls(s.printing), ("order",))

    @cached_property
    def records(self) -> pd.DataFrame:
        """A row a printed record. `iteration` is that of the outermost loop."""
        columns = own_columns(RecordRow)
        return self._joined(
            columns, lambda s: s.printing and _records(s.printing), ("label", "text")
        )

    @cached_property
    def ops(self) -> pd.DataFrame:
        """A row an execution of an op in the traced call."""
        return self._joined(timeline.COLUMNS, lambda s: s.timeline and s.timeline.exported)

    @cached_property
    def arrivals(self) -> pd.DataFrame:
        """A row a sample that an input pipeline delivered."""
        return self._joined(own_columns(ArrivalRow), _arrivals)

    @cached_property
    def timings(self) -> pd.DataFrame:
        """A row a timed call. `control` marks the second copy of the baseline."""
        columns = ["setting", *own_columns(TimingRow)]
        return pd.DataFrame(self._timed_calls(), columns=columns)

    def _timed_calls(self) -> Iterator[tuple[int, bool, int, int, float]]:
        numbers = {id(setting): number for number, setting in enumerate(self._settings)}
        for block in self.findings.blocks:
            arms = {str(s.parallel_iterations): numbers[id(s)] for s in block.settings}
            arms[CONTROL] = next((n for arm, n in arms.items() if arm in block.timings.arms), -1)
            for process, result in enumerate(block.timings.results):
                for arm, rounds in result.nanoseconds.items():
                    for turn, calls in enumerate(rounds if arm in arms else ()):
                        yield from (
                            (arms[arm], arm == CONTROL, process, turn, t / 1e9) for t in calls
                        )

    def _joined(
        self,
        columns: list[str],
        rows_of: Callable[[SettingResult], Any],
        repeated: tuple[str, ...] = (),
    ) -> pd.DataFrame:
        found = ((number, rows_of(setting)) for number, setting in enumerate(self._settings))
        frames = [rows.assign(setting=n) for n, rows in found if rows is not None and len(rows)]
        if not frames:
            return pd.DataFrame(columns=["setting", *columns])
        # With the same categories in every part, millions of rows share a few texts.
        for name in repeated:
            texts = pd.Index(list(dict.fromkeys(t for f in frames for t in f[name].cat.categories)))
            for frame in frames:
                frame[name] = frame[name].cat.set_categories(texts)
        return pd.concat(frames, ignore_index=True)[["setting", *columns]]


def _encodable(value: Any) -> Any:
    """Arrow refuses a lone surrogate, such as an error that quotes an undecodable file name has."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _as_float(count: int | str | None) -> float:
    if count is None:
        return np.nan
    return float(count) if isinstance(count, int) and count.bit_length() < 1000 else np.inf


def _calls(printing: Printing) -> pd.DataFrame:
    texts = {order: order_text(order) for order in set(printing.order_of)}
    distinct = pd.DataFrame(
        {
            "order": pd.Categorical([texts[order] for order in printing.order_of]),
            "torn_lines": [output.torn_lines for output in printing.calls.outputs],
        }
    )
    return distinct.take(printing.calls.output_of).assign(
        call=np.arange(len(printing.calls.output_of)),
        session=np.repeat(np.arange(len(printing.sessions)), printing.sessions),
        index_in_session=np.concatenate([np.arange(calls) for calls in printing.sessions]),
    )


def _records(printing: Printing) -> pd.DataFrame | None:
    kinds: dict[tuple[Any, Any], int] = {}
    codes = [
        np.array(
            [
                kinds.setdefault(pair, len(kinds))
                for pair in zip(output.records, order, strict=True)
            ],
            dtype=np.int32,
        )
        for output, order in zip(printing.calls.outputs, printing.order_of, strict=True)
    ]
    if not kinds:
        return None
    distinct = pd.DataFrame(
        {
            "label": pd.Categorical([record.label for record, _ in kinds]),
            "iteration": pd.array(
                [(*event.iteration, None)[0] if printing.numbered else None for _, event in kinds],
                dtype="Int32",
            ),
            "value": [_first_number(record.values()) for record, _ in kinds],
            "text": pd.Categorical([record.text for record, _ in kinds]),
        }
    )
    each_call = [codes[place] for place in printing.calls.output_of]
    lengths = np.array([len(call) for call in each_call])
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    return distinct.take(np.concatenate(each_call)).assign(
        call=np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
        position=(np.arange(len(starts)) - starts).astype(np.int32),
    )


def _first_number(values: list[Any]) -> float:
    return float(values[0]) if values and not isinstance(values[0], str) else np.nan


def _arrivals(setting: SettingResult) -> pd.DataFrame:
    drains = setting.pipeline and setting.pipeline.arrivals or ()
    rows = [
        (n, place, source) for n, drain in enumerate(drains) for place, source in enumerate(drain)
    ]
    return pd.DataFrame(rows, columns=own_columns(ArrivalRow))
