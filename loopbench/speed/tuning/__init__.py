"""Picks the settings to time, and the one to recommend. Start at `sweep`."""
