"""Converts what earlier releases stored to today's shape, as it is read. Nothing is rewritten.

No other code knows of an earlier format. Each conversion is chosen by the format that was stored.
"""
