"""Starts, watches and ends workers, on this machine or on a cluster."""
