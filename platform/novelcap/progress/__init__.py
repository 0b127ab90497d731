"""What a user sees of a running job: the terminal's display, the time left, and the log file."""
