"""Runs inside worker processes: loads a program, applies a setting, measures."""
