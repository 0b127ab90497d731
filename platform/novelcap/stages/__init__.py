"""What a job computes, one stage a file."""
