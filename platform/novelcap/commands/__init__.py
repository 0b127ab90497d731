"""What the commands other than `run` do, for the command line and for Python alike."""
