"""Which orders can happen: check, count, list and sample them."""
