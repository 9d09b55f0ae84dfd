"""Makes chosen ops run in a given order, by adding waits to the graph. Start at `gating`."""
