"""In which orders can the prints or ops of a call happen? Start at `model`, then `allowed`."""
