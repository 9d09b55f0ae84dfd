"""Measures a run: one engine times candidates and picks the best. Start at `engine`."""
