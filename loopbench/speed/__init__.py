"""Why is a loop as fast as it is, and what should be set? Start at `causes.diagnosis`."""
