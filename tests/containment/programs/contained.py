"""Runs a command as a contained repeat, without TensorFlow: contained.py SCRATCH COMMAND..."""

import os
import sys
from pathlib import Path

from loopbench.protocol.containment import Effects, Terms
from loopbench.worker.containment import starting

scratch = Path(sys.argv[1])
Effects.make_room(scratch)
terms = Terms(network="FIRST_RUN" in os.environ)
if child := starting.fork(starting.RunConditions(terms, scratch, Path.cwd())):
    sys.exit(child.wait())
os.execvp(sys.argv[2], sys.argv[2:])
