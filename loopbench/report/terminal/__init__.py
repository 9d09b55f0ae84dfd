"""What each command prints, in a file named after it."""
