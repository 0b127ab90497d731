"""From a job's settings to the stages that each of its runs needs. Planning computes keys, and no outputs."""
