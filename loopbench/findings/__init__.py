"""Turns a run's raw evidence into per-setting results and plain sentences."""
