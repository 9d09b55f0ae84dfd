"""The built-in programs, written as a user would write them."""
