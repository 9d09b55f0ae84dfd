"""Why two runs of a script differ, and which diff ends that.

`parting` finds where two runs part, `suspects` lists what could be behind it, and `hunt` tries
their cures on the script. Start at `hunt.py`.
"""
