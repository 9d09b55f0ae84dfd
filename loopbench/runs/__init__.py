"""The run directory, its tables and the print-log parser."""
