"""Writes the surveys of computing loops anew. Run it on a quiet machine with two cores.

What such a loop lacks shows only on such a machine, so its tests read these. For the other surveys,
see `surveyed` in conftest.py.
"""

import gzip
from pathlib import Path

from loopbench.measure.passes import PROFILING_SURVEY
from loopbench.targets.opening import open_program

HERE = Path(__file__).parent
NAMES = (
    *("python_arithmetic", "stateful_python_arithmetic", "large_products", "eigenvalues"),
    *("hashes_without_the_lock", "takes_its_own_lock"),
)

if __name__ == "__main__":
    for name in NAMES:
        with open_program(HERE / f"programs/computing.py:{name}", mode="function") as program:
            survey, _ = program.run(PROFILING_SURVEY, threads=1)
        data = survey.model_dump_json(exclude={"host"}).encode()
        (HERE / "surveys" / f"{name}.json.gz").write_bytes(gzip.compress(data, mtime=0))
