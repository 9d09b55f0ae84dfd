"""The files that are derived from a run or a log. Start at `derived`."""
