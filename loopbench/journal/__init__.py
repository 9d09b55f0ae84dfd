"""Where the time of a whole run went, as its journal shows it. Start at `account`."""
