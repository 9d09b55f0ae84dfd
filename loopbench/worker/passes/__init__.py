"""Does each kind of job, in a file named after it. Start at `survey`, which the others build on.

`probes` has the instruments that they watch a call with.
"""
