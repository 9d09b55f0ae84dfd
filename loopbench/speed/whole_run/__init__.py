"""What holds a whole run back, where that is not its graph loop. Start at `verdict`."""
