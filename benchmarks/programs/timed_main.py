"""Prints the seconds that a script's `main()` typically takes, in plain TensorFlow."""

import runpy
import statistics
import sys
import time

main = runpy.run_path(sys.argv[1])["main"]
main()
taken, end = [], time.perf_counter() + 2
while len(taken) < 5 or time.perf_counter() < end:
    start = time.perf_counter()
    main()
    taken.append(time.perf_counter() - start)
print(statistics.median(taken))
