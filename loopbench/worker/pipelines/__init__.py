"""Drains an input pipeline, and records which sample arrived where. Start at `draining`."""
