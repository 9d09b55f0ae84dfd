"""The run directory, and the parser of printed records. Start at `directory`."""
