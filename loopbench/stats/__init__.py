"""Turns the times of several processes into intervals and verdicts. Start at `speedup`."""
