"""Says the findings in plain sentences, which the terminal, the page and the JSON share."""
