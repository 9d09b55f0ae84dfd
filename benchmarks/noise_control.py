"""How often two copies of one setting of `counter_tensor` come out as `same`."""

import json
import tempfile
from typing import Any

import commands

TRIES = 10
SETTING = ("counter_tensor", "-p", 10, "--threads", 4, "--mode", "session")


def measure() -> dict[str, Any]:
    verdicts = []
    for seed in range(TRIES):
        with tempfile.TemporaryDirectory() as out:
            commands.loopbench("run", *SETTING, "--seed", seed, "--out", out)
            (control,) = commands.loopbench("compare", out, "--json").json()["controls"]
            verdicts.append(control["verdict"])
    return {"verdicts": verdicts, "share": verdicts.count("same") / TRIES}


if __name__ == "__main__":
    print(json.dumps(measure()))
