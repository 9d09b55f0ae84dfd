"""Runs a script again, seeded and perhaps edited, and journals the result of every call.

Start at `running`. It watches far less than a recorder does, so that its times are the script's.
"""
