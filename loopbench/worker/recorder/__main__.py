import json
import sys

from loopbench.protocol.recording import ScriptRequest
from loopbench.worker.recorder.script import start

start(ScriptRequest.model_validate(json.loads(sys.argv[1])))
