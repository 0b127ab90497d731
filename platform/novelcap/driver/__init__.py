"""A job from start to end: rows, sweeps, selection and results."""
