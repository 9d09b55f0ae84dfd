"""What did a run find? Start at `reading`, which derives all else from the stored evidence."""
