"""Makes a refused request under a supervisor that learns of one event late, as on a busy machine.

late_events.py SCRATCH PORT fork|end
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from loopbench.protocol.containment import Effects, Terms
from loopbench.worker.containment import ptrace, starting, supervisor

scratch, port, late = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
Effects.make_room(scratch)
conditions = starting.RunConditions(
    Terms(), scratch, Path.cwd(), is_measuring=lambda: late == "end"
)
if not (child := starting.fork(conditions)):
    subprocess.run(["bash", "-c", f": < /dev/tcp/127.0.0.1/{port}"], capture_output=True)
    os._exit(0)


def fork_after_the_childs_end(next_event):
    while True:
        event = thread, status = next_event()
        if thread == child.pid and status >> 16 in ptrace.NEW_TASK_EVENTS:
            started = ptrace.event_detail(thread)
            while (other := next_event())[0] != started or os.WIFSTOPPED(other[1]):
                yield other
            yield other
        yield event


def end_after_the_time_to_stop(next_event):
    while True:
        event = thread, status = next_event()
        if thread == child.pid and not os.WIFSTOPPED(status):
            time.sleep(2 * supervisor._TO_SHOW_STACKS_S)
        yield event


delay = fork_after_the_childs_end if late == "fork" else end_after_the_time_to_stop
supervisor._next_event = delay(supervisor._next_event).__next__
child.wait()
