"""What journals show: where a run's time went (`account`), and where two differ (`lining_up`)."""
