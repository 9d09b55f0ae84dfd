"""Intervals, verdicts and measures of disorder."""
