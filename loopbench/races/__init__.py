"""Can the result depend on the schedule? Start at `answer`, then `verdicts` and `search`."""
