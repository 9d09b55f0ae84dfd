"""Does each kind of job, in a file named after it."""
