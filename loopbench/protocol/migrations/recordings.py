"""A recording's list of calls, from format 1."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def recording(stored: Json, data_folder: Path) -> Json:
    return _as_format_2(stored, data_folder) if stored["format"] < 2 else stored


def with_typed_notes(owner: Json) -> Json:
    """Notes were sentences. They are shown as they were worded, since their figures are rounded."""
    return owner | {"notes": [{"kind": "earlier", "text": text} for text in owner["notes"]]}


def _as_format_2(stored: Json, data_folder: Path) -> Json:
    """Format 1 had one working directory for all its calls, and no other surroundings."""
    surroundings = {"directory": stored["directory"]}
    calls = [with_typed_notes(call) | {"surroundings": surroundings} for call in stored["calls"]]
    pipelines = []
    for pipeline in stored.get("pipelines", ()):
        determinism = {"op_determinism": _had_op_determinism(pipeline["saved"], data_folder)}
        pipelines.append(pipeline | {"surroundings": surroundings | determinism})
    formats = {"format": 2, "data_format": 1}
    return with_typed_notes(stored) | formats | {"calls": calls, "pipelines": pipelines}


def _had_op_determinism(saved: str | None, data_folder: Path) -> bool:
    """It was kept with the saved pipeline. A job that loads one reports any damage to it."""
    if saved and re.fullmatch("[0-9a-f]{64}", saved):
        with contextlib.suppress(OSError, ValueError):
            return json.loads((data_folder / saved).read_bytes())["op_determinism"]
    return False
