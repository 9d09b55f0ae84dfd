"""Which files does a report consist of? Start at `derived`, which writes them into a run."""
