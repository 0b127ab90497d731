"""Real steps on generated data: whether a device computes rightly, and what a job will take. No Ray."""
