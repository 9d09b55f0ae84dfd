import sys

from loopbench.protocol.recording import ScriptRequest
from loopbench.worker.recorder.script import run

run(ScriptRequest.model_validate_json(sys.argv[1]))
