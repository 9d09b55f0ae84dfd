"""Can the result depend on the schedule? Start at `verdicts`, then `search`."""
