"""The stages of a job, their plan and their cache."""
