"""Finds what holds a loop back, its line and its fix. Start at `diagnosis`."""
