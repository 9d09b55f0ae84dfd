"""`report.html`: what it says of a run, and how that becomes HTML."""
