"""Converts the job files of a format 1 run to today's shape, as they are read."""

from typing import Any

Json = dict[str, Any]


def converted(data: Json) -> Json:
    """Takes a job or a result in either format, since a resumed run holds both."""
    if "options" in data:
        return {"setup": data, "job": data["options"] | {"kind": data["kind"]}}
    if data.get("bad_input"):
        return data | {"fault": "input"}
    if "evidence" in data:
        return data | data["evidence"]
    if "other_cpu_s" in data:
        return data | {"load": data}
    if "pipeline" in data:
        messages = [one["message"] for one in data["prints"]]
        return data | {"execution": _execution(data), "messages": messages}
    return data


def _execution(survey: Json) -> Json:
    if survey["pipeline"]:
        return {"kind": "pipeline"}
    if survey["compiled_at"]:
        return {"kind": "xla", "asked_at": survey["compiled_at"]}
    if "graph" in survey:
        graph = _graph(survey["graph"])
        return survey | {"kind": "graph", "graph": graph, "unprofiled": survey.get("untraced")}
    too_long = {"missing": survey["untraced"]} if survey["untraced"] else None
    return survey | {
        "kind": "eager",
        "loop": survey["eager_loop"],
        "too_long": too_long,
        "ops": None,
    }


def _graph(graph: Json) -> Json:
    """Format 1 kept no functions, but noted whether an op hid a loop or a print."""
    functions = {}
    for node in graph["nodes"]:
        hidden = ["While"] * node.get("hides_loop", 0) + ["PrintV2"] * node.get("hides_print", 0)
        if hidden:
            node["calls"] = [node["name"]]
            functions[node["name"]] = {op: {"name": op, "op": op, "path": op} for op in hidden}
    by_name = {key: {one["name"]: one for one in graph[key]} for key in ("nodes", "loops")}
    return graph | by_name | {"functions": functions}
