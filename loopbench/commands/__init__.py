"""What each command does: plan, execute, look, stop."""
