"""Predicts the time of a call at any setting, from traces at 1. Start at `prediction`."""
