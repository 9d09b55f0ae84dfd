"""What does a run's folder hold? Start at `directory`, which reads one. `writing` makes one."""
