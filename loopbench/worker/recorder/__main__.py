import json
import signal
import sys
from pathlib import Path

from loopbench.protocol.recording import ScriptRequest
from loopbench.worker.containment import starting
from loopbench.worker.keeper import end_as
from loopbench.worker.recorder.script import run

request = ScriptRequest.model_validate(json.loads(sys.argv[1]))
signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is for the script, which asks for it again
conditions = starting.Conditions(request.terms, Path(request.scratch), Path.cwd(), is_recorded=True)
try:
    if child := starting.fork(conditions):
        end_as(child.wait())
except starting.CannotContain:
    sys.exit(1)
run(request)
