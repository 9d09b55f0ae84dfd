"""Edits to the user's Python, as text. No file is ever changed. Start at `rewrites`."""
