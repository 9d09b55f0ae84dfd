"""Runs inside worker processes: loads a program and does one job on it. Start at `attempt`."""
