"""The plots, each in a file named after it. Start at `plots`, which lists them."""
