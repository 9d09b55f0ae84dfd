"""Loads a program, and makes copies of it that carry a setting. Start at `loading`."""
