"""What a job computes, one stage a file, and the plan that joins the stages."""
